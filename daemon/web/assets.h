/* The table that `embed` makes from the page's files. */
#pragma once

#include "daemon/web/web.h"

extern const WebAsset web_assets[];
extern const size_t n_web_assets;
