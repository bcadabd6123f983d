/* Pinned memory that stands in for a device's buffers in a call on that device's stream. While the
 * stream waits for the call, no thread of ours may need the device, so the caller's thread queues
 * the copies to and from the bounce around it. */
#ifndef TRANSFER_BOUNCE_H
#define TRANSFER_BOUNCE_H

#include "device/stream.h"
#include "transfer/view.h"

typedef struct bounce bounce;

/* Points the view's spans that are on a device at a bounce instead. `*out` is NULL if none are. */
plait_status bounce_create(view *v, plait_stream *stream, bounce **out);

/* Queues the copies from the device's buffers, or to them. */
plait_status bounce_copy(const bounce *b, plait_copy_kind kind, plait_stream *stream);

/* Gives it up once the stream has got this far. */
void bounce_release_on(bounce *b, plait_stream *stream);

/* Frees the bounces that wait to be used again. */
void bounces_trim(void);

#endif
