#pragma once
#include "policy/format/config.h"
