#pragma once
#include "policy/decision/decide.h"
