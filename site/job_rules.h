#pragma once
#include "site/site.h"
