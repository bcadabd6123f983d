/* plait moves tensors between the processes of a job. This header includes all of its API. */
#ifndef PLAIT_PLAIT_H
#define PLAIT_PLAIT_H

#include <plait/collective.h>
#include <plait/comm.h>
#include <plait/device.h>
#include <plait/device_memory.h>
#include <plait/elastic.h>
#include <plait/event.h>
#include <plait/group.h>
#include <plait/info.h>
#include <plait/kv.h>
#include <plait/kv_cache.h>
#include <plait/kv_transfer.h>
#include <plait/matmul.h>
#include <plait/memory.h>
#include <plait/path.h>
#include <plait/ranktable.h>
#include <plait/status.h>
#include <plait/stream.h>
#include <plait/trace.h>
#include <plait/transfer.h>
#include <plait/types.h>

#endif
