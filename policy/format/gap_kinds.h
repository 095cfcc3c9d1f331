#pragma once
#include "policy/format/sandbox_policy.h"
