# `make run` and `make test` set up all that they need on Debian 12 or later.
BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
INSTALL := $(BIN)/pip install --quiet --constraint requirements.lock

RUN_PACKAGES := build-essential cmake python3-dev python3-venv clang-22 llvm-22 binutils-xtensa-lx106
TEST_PACKAGES := $(RUN_PACKAGES) qemu-user libclang-rt-22-dev gcc-aarch64-linux-gnu libc6-dev-arm64-cross
# Python calls a library built from these, so a change to one installs again.
BUILD_INPUTS := .python-version pyproject.toml requirements.lock setup.py \
	$(wildcard firmware/components/*/*.[ch] firmware/components/*/include/*.h)
C_SOURCES = $(shell find firmware tests -name "*.[ch]" -o -name "*.cpp")

define install_packages
	@if [ "$$(dpkg-query --show --showformat '$${db:Status-Status}\n' $(1) 2>&1 | sort -u)" != installed ]; then \
		$(SUDO) apt-get update; \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $(1); \
	fi
endef

.PHONY: run test lock run-packages test-packages

run: .venv/run.done
	$(BIN)/toolchain build-and-flash --board sim

test: .venv/test.done
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	cmake -S . -B build/host -DCALLTRAP_SANITIZE=ON
	cmake --build build/host --parallel 2
	$(BIN)/pytest --numprocesses auto --dist loadfile

lock: | $(BIN)/pip
	build/uv/bin/uv pip compile --quiet --universal --upgrade --python-version $(file < .python-version) --all-extras --group dev \
		--no-annotate --custom-compile-command "make lock" pyproject.toml --output-file requirements.lock

run-packages:
	$(call install_packages,$(RUN_PACKAGES))

test-packages:
	$(call install_packages,$(TEST_PACKAGES))

# uv finds the Python that .python-version names, or else downloads it.
$(BIN)/pip: .python-version | run-packages
	python3 -m venv --clear build/uv
	build/uv/bin/pip install --quiet uv
	build/uv/bin/uv run --no-project python -m venv --clear .venv

.venv/run.done: $(BUILD_INPUTS) | $(BIN)/pip run-packages
	$(INSTALL) --editable ".[device]"
	touch $@

.venv/test.done: $(BUILD_INPUTS) | $(BIN)/pip test-packages
	$(INSTALL) --editable ".[all]" --group dev
	touch $@ .venv/run.done
