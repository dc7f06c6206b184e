#include "labels.h"

#include <string.h>

#include "model.h"

// The IEEE 754 double format.
enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023 };

#define FRACTION_STEP ((UINT64_C(1) << FRACTION_BITS) / CT_PROBABILITY_ONE)

const char *ct_labels_get_name(uint32_t label_index) {
    const char *name = ct_model.metadata.label_names;
    for (; label_index > 0; label_index--) name += strlen(name) + 1;
    return name;
}

ct_score ct_labels_dequantize_score(int32_t quantized_score) {
    if (ct_model.metadata.score_table) return ct_model.metadata.score_table[quantized_score - INT8_MIN];
    if (quantized_score == 0) return 0;
    uint64_t exponent = EXPONENT_BIAS;
    for (; quantized_score < CT_PROBABILITY_ONE; quantized_score *= 2) exponent--;
    return exponent << FRACTION_BITS | (uint64_t)(quantized_score - CT_PROBABILITY_ONE) * FRACTION_STEP;
}

// Returns the lowest quantized score that dequantizes to at least `score`.
static int32_t quantize_threshold(ct_score score) {
    int32_t low = ct_model.metadata.score_table ? INT8_MIN : 0;
    for (int32_t high = 1 + (ct_model.metadata.score_table ? INT8_MAX : CT_PROBABILITY_ONE); low < high;) {
        const int32_t middle = low + (high - low) / 2;
        if (ct_labels_dequantize_score(middle) < score) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

ct_event_rules ct_labels_build_event_rules(const ct_settings *settings) {
    ct_event_rules rules = ct_model.detector->event_rules;
    if (memcmp(settings->threshold_model, ct_model.digest, CT_MODEL_ID_BYTES) != 0) return rules;
    const int32_t threshold = quantize_threshold(settings->threshold);
    for (uint32_t label_index = 0; label_index < rules.labels; label_index++) {
        ct_model.metadata.thresholds[label_index] =
            label_index == ct_model.metadata.background_index ? CT_THRESHOLD_DISABLED : threshold;
    }
    rules.thresholds = ct_model.metadata.thresholds;
    return rules;
}
