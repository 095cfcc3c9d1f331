#pragma once
#include "migrate/plan.h"
