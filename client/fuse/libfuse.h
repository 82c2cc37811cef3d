#pragma once

// The API level that this code is written to. Later releases of libfuse keep it.
#define FUSE_USE_VERSION 312
#include <fuse_lowlevel.h>
