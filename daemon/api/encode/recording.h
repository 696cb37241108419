/* The flight recorder's events as replies. The recording and the selection must outlive the stream. */
#pragma once

#include "daemon/api/route.h"
#include "daemon/events/recorder/recording.h"

/* Takes head, the fields that the reply opens with. */
BodyStream recording_json(const Recording *recording, const Selection *selection, json_object *head);

/* In the Trace Event Format, which Perfetto opens. */
BodyStream recording_trace(const Recording *recording, const Selection *selection);
