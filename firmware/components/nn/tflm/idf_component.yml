description: Runs a Calltrap network on TensorFlow Lite Micro and ESP-NN
dependencies:
  espressif/esp-tflite-micro:
    version: "==1.4.0"
    require: public
  # esp_nn_guards.c works around this version's bugs. Run the tests that need ESP-IDF before changing it.
  espressif/esp-nn: "==1.2.3"
