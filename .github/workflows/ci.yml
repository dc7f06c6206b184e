name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 45
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v7
      - run: make test

  # Builds in the ESP-IDF image that toolchain/device/build/backends.py pins, then runs that program in the simulator.
  firmware:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        runtime: [compiled, tflm]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: python -m pip install --constraint requirements.lock --editable ".[device]" --group dev
      - run: toolchain build-and-flash --board sim --route docker --runtime ${{ matrix.runtime }} --out build/firmware
      - run: pytest tests/device/test_esp_idf.py tests/device/test_esp_nn.py -k ${{ matrix.runtime }}
        env:
          CALLTRAP_TEST_ROUTE: docker
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: firmware-${{ matrix.runtime }}
          path: |
            build/firmware/build.log
            build/firmware/build-docker/**/*.bin
            build/firmware/build-docker/calltrap.elf
            build/firmware/build-docker/flasher_args.json
