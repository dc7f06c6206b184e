idf_component_register(
    SRC_DIRS . ../boards/korvo2
    PRIV_INCLUDE_DIRS ../boards/korvo2
    PRIV_REQUIRES acquisition app board storage
                  esp_adc esp_driver_gpio esp_driver_i2c esp_driver_i2s esp_driver_sdmmc esp_driver_uart
                  esp_partition esp_psram esp_timer fatfs sdmmc spi_flash
    LDFRAGMENTS internal_ram.lf
    WHOLE_ARCHIVE  # the components that call the board are linked after it
)
