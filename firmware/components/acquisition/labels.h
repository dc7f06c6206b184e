// The model's label names, scores and thresholds, with the same values as on the host.
#pragma once

#include <stdint.h>

#include "events.h"
#include "settings.h"

const char *ct_labels_get_name(uint32_t label_index);

// Converts an event's quantized peak score to a score from 0 to 1.
ct_score ct_labels_dequantize_score(int32_t quantized_score);

// Returns the model's event rules, with the user's threshold if `settings` has one for this model.
ct_event_rules ct_labels_build_event_rules(const ct_settings *settings);
