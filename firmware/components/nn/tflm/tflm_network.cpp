#include "tflm_network.h"

#include <cstdlib>
#include <cstring>
#include <new>

#include "tensorflow/lite/micro/memory_helpers.h"
#include "tensorflow/lite/micro/micro_interpreter.h"

namespace {

// Acts as its own profiler in order to see each operator's output before the arena reuses it. It only calls the
// layer hook, and records nothing.
class Interpreter final : private tflite::MicroProfilerInterface, public tflite::MicroInterpreter {
   public:
    Interpreter(const tflite::Model *model, uint8_t *arena, uint32_t arena_bytes)
        : MicroInterpreter(model, ct_tflm_create_op_resolver(), arena, arena_bytes, nullptr, this),
          operators_(model->subgraphs()->Get(0)->operators()) {}

    bool InitNetwork(ct_network *network) {
        if (AllocateTensors() != kTfLiteOk) return false;
        network->input = input(0)->data.int8;
        network->input_bytes = input(0)->bytes;
        network->output = output(0)->data.int8;
        network->output_bytes = 0;
        for (size_t index = 0; index < outputs_size(); index++) network->output_bytes += output(index)->bytes;
        if (outputs_size() > 1) {
            auto &arena = const_cast<tflite::MicroAllocator &>(allocator());
            concatenated_outputs_ = static_cast<int8_t *>(arena.AllocatePersistentBuffer(network->output_bytes));
            network->output = concatenated_outputs_;
        }
        network->ram_bytes = arena_used_bytes();
        return network->output != nullptr;
    }

    void RunNetwork(ct_layer_hook hook) {
        hook_ = hook;
        next_layer_ = 0;
        if (Invoke() != kTfLiteOk) abort();  // TFLM has logged the cause
        int8_t *destination = concatenated_outputs_;
        for (size_t index = 0; destination && index < outputs_size(); index++) {
            memcpy(destination, output(index)->data.int8, output(index)->bytes);
            destination += output(index)->bytes;
        }
    }

   private:
    uint32_t BeginEvent(const char *) override { return next_layer_++; }

    void EndEvent(uint32_t layer) override {
        if (!hook_) return;
        const TfLiteEvalTensor *output = context().GetEvalTensor(&context(), operators_->Get(layer)->outputs()->Get(0));
        size_t bytes = 0;
        tflite::TfLiteEvalTensorByteLength(output, &bytes);
        hook_(layer, output->data.int8, bytes);
    }

    const flatbuffers::Vector<flatbuffers::Offset<tflite::Operator>> *operators_;
    int8_t *concatenated_outputs_ = nullptr;
    ct_layer_hook hook_ = nullptr;
    uint32_t next_layer_ = 0;
};

alignas(Interpreter) uint8_t storage[sizeof(Interpreter)];
Interpreter *interpreter;

void RunNetwork(const ct_network *, ct_layer_hook hook) { interpreter->RunNetwork(hook); }

}  // namespace

bool ct_tflm_init_network(ct_network *network, const uint8_t *model, uint8_t *arena, uint32_t arena_bytes) {
    interpreter = new (storage) Interpreter(tflite::GetModel(model), arena, arena_bytes);
    network->run = RunNetwork;
    return interpreter->InitNetwork(network);
}
