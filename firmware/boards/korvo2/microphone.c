// One of the two microphones, through the ES7210 and I2S.
#include "board.h"
#include "capture_buffer.h"
#include "driver/i2s_std.h"
#include "esp_attr.h"
#include "esp_codec_dev.h"
#include "esp_codec_dev_defaults.h"
#include "korvo2.h"

enum {
    DMA_BUFFER_COUNT = 4,
    DMA_SAMPLES = 512,
    SETTLING_MS = 300,  // discards the transient of the codec's bias and high-pass filter
};

static const audio_codec_data_if_t *data_interface;
static es7210_codec_cfg_t codec_config;
// A channel count of 1 selects the left slot.
static esp_codec_dev_sample_info_t sample_format = {.bits_per_sample = 16, .channel = 1};
static float current_gain_db;
static const audio_codec_if_t *codec;
static esp_codec_dev_handle_t device;
static volatile int32_t settling_samples;

// Runs even during a flash erase. The driver's own queue is never read; it drops its oldest entry when full.
static bool IRAM_ATTR handle_received_samples(i2s_chan_handle_t channel, i2s_event_data_t *event, void *unused) {
    (void)channel, (void)unused;
    const uint32_t sample_count = event->size / sizeof(int16_t);
    if (settling_samples > 0) {
        settling_samples -= (int32_t)sample_count;
    } else {
        ct_capture_write_samples(event->dma_buf, sample_count);
    }
    return false;
}

// The calling core, which is the application task's, services the I2S interrupt.
static void init_interfaces(uint32_t sample_rate) {
    i2s_chan_config_t channel_config = I2S_CHANNEL_DEFAULT_CONFIG(I2S_NUM_0, I2S_ROLE_MASTER);
    channel_config.dma_desc_num = DMA_BUFFER_COUNT;
    channel_config.dma_frame_num = DMA_SAMPLES;
    const i2s_std_config_t i2s_config = {
        .clk_cfg = I2S_STD_CLK_DEFAULT_CONFIG(sample_rate),  // MCLK is 256 times the rate, as the codec expects
        .slot_cfg = I2S_STD_PHILIPS_SLOT_DEFAULT_CONFIG(I2S_DATA_BIT_WIDTH_16BIT, I2S_SLOT_MODE_MONO),
        .gpio_cfg =
            {.mclk = PIN_I2S_MCLK, .bclk = PIN_I2S_BCLK, .ws = PIN_I2S_WS, .dout = I2S_GPIO_UNUSED, .din = PIN_I2S_IN},
    };
    const i2s_event_callbacks_t callbacks = {.on_recv = handle_received_samples};
    i2s_chan_handle_t channel;
    ESP_ERROR_CHECK(i2s_new_channel(&channel_config, NULL, &channel));
    ESP_ERROR_CHECK(i2s_channel_init_std_mode(channel, &i2s_config));
    ESP_ERROR_CHECK(i2s_channel_register_event_callback(channel, &callbacks, NULL));
    data_interface = audio_codec_new_i2s_data(&(audio_codec_i2s_cfg_t){.port = I2S_NUM_0, .rx_handle = channel});
    codec_config.ctrl_if = audio_codec_new_i2c_ctrl(&(audio_codec_i2c_cfg_t){
        .port = I2C_NUM_0, .addr = ES7210_CODEC_DEFAULT_ADDR, .bus_handle = korvo2_get_i2c_bus()});
    ESP_ERROR_CHECK(data_interface && codec_config.ctrl_if ? ESP_OK : ESP_ERR_NO_MEM);
}

bool board_microphone_supports_rate(uint32_t sample_rate) {
    return sample_rate >= BOARD_KORVO2_MIN_SAMPLE_RATE && sample_rate <= BOARD_KORVO2_MAX_SAMPLE_RATE;
}

// esp_codec_dev_set_in_gain would hide a failed write, and leave the run at 0 dB.
static bool set_gain(void) { return codec->set_mic_gain(codec, current_gain_db) == ESP_CODEC_DEV_OK; }

// Creating the driver resets the codec, so reopening also recovers one that has lost its registers.
bool board_microphone_open(uint32_t sample_rate, uint32_t gain_db) {
    if (!data_interface) init_interfaces(sample_rate);
    settling_samples = (int32_t)(sample_rate * SETTLING_MS / 1000);
    sample_format.sample_rate = sample_rate;
    current_gain_db = (float)gain_db;
    codec = es7210_codec_new(&codec_config);
    if (!codec) return false;
    device = esp_codec_dev_new(
        &(esp_codec_dev_cfg_t){.dev_type = ESP_CODEC_DEV_TYPE_IN, .codec_if = codec, .data_if = data_interface});
    // Opening sets the gain to 0 dB, so the gain comes after.
    if (esp_codec_dev_open(device, &sample_format) == ESP_CODEC_DEV_OK && set_gain()) return true;
    board_microphone_close();
    return false;
}

// Applies the codec's close and open sequence, with I2S left running.
bool board_microphone_reset(void) {
    return codec->enable(codec, false) == ESP_CODEC_DEV_OK &&
           codec->open(codec, &codec_config, sizeof codec_config) == ESP_CODEC_DEV_OK &&
           codec->set_fs(codec, &sample_format) == ESP_CODEC_DEV_OK && codec->enable(codec, true) == ESP_CODEC_DEV_OK &&
           set_gain() && codec->mute_mic(codec, false) == ESP_CODEC_DEV_OK;
}

void board_microphone_close(void) {
    esp_codec_dev_delete(device);  // powers the codec down and stops I2S
    audio_codec_delete_codec_if(codec);
}
