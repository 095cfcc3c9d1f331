#pragma once
#include "policy/decision/owners.h"
