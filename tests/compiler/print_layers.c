// Runs the generated network on the bytes of stdin, and writes each layer's output and then the network's to stdout.
#include <stdio.h>

#include "model_network.h"

static void print_layer(uint32_t layer, const int8_t *output, uint32_t bytes) {
    (void)layer;
    fwrite(output, 1, bytes, stdout);
}

int main(void) {
    ct_network network;
    if (!ct_model_init_network(&network) ||
        fread(network.input, 1, network.input_bytes, stdin) != network.input_bytes) {
        return 1;
    }
    network.run(&network, print_layer);
    fwrite(network.output, 1, network.output_bytes, stdout);
    return 0;
}
