# A front to CMake. Variables can be set on the command line: make test BUILD=/tmp/plait
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
TEST_JOBS ?= 2
CMAKE_FLAGS ?=
CTEST_FLAGS ?=
BENCH_FLAGS ?=
SEED ?= 1
ROUNDS ?= 1000
MINUTES ?=
GPU_DEPS ?= $(wildcard gpu-deps)
KILLS ?= 500
TIDY_NODES ?= 225000

# The virtual environment is made once, and serves every checkout. PLAIT_PYTHON names an interpreter
# that has PyTorch already, to use in place of a download; nothing is installed into it.
VENV ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/plait/venv
ifdef PLAIT_PYTHON
TORCH_VENV = $(VENV)-over-$(firstword $(shell command -v $(PLAIT_PYTHON) | cksum))
else
TORCH_VENV = $(VENV)
endif
unexport PLAIT_PYTHON # or the library would warn of an unknown option
TORCH_PYTHON = $(TORCH_VENV)/bin/python
WITH_TESTS = -DPLAIT_BUILD_TESTS=ON -DPython3_EXECUTABLE=$(VENV)/bin/python -DPLAIT_PYTHON=$(TORCH_PYTHON)
SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
SANITIZED = -DCMAKE_C_FLAGS="$(SANITIZERS)" -DCMAKE_C_FLAGS_RELWITHDEBINFO="-O1 -g1 -DNDEBUG"
# GCC 12's leak check crashes on its own guess at where a loaded library's thread-locals lie.
SANITIZER_OPTIONS = ASAN_OPTIONS=intercept_tls_get_addr=0 UBSAN_OPTIONS=print_stacktrace=1
THREAD_PARTS = support doubles threads chaos collective comm compat device elastic kv matmul ondevice \
               ranktable trace transfer transport
THREADED = -DCMAKE_C_COMPILER=clang -DCMAKE_C_FLAGS=-fsanitize=thread \
           -DCMAKE_C_FLAGS_RELWITHDEBINFO="-O1 -g1 -DNDEBUG" \
           -DPLAIT_TEST_PARTS="$(subst $() ,;,$(THREAD_PARTS))"
# These add only arithmetic, or counts of resources, to what the others do with threads.
NOT_THREADED = _(sizes|same_bits|huge|sequences|model|fused|results|resources|loading)$$

# Each takes a build folder; configure also takes CMake options.
configure = cmake -S . -B $(1) $(2) $(CMAKE_FLAGS) >/dev/null
compile = MAKEFLAGS=--no-print-directory cmake --build $(1) --parallel $(JOBS)
run_tests = ctest --test-dir $(1) --parallel $(TEST_JOBS) --output-on-failure --no-tests=error \
            --timeout 300 $(CTEST_FLAGS)

.PHONY: all demo bench install clean format lint lint-tools lint-python lint-c python-packages record-api
.PHONY: test test-sanitize test-emulated test-models test-wheel test-torch-suite test-torchfrtrace
.PHONY: test-torchrun test-ucx test-scale test-proxy-kills test-threads test-gpu gpu-deps chaos fuzz
.PHONY: test-faults test-large
.NOTPARALLEL:

all:
	@scripts/need.sh --list build
	@$(call configure,$(BUILD),-DPLAIT_BUILD_TESTS=OFF)
	@$(call compile,$(BUILD))

demo: need-build all
	$(BUILD)/bin/plait run -n 2 $(BUILD)/bin/train README.md
	$(BUILD)/bin/plait bench all_reduce -n 2 -b 8 -e 16M -f 8

test: need-test $(VENV)/has-test python-packages
	@$(call configure,$(BUILD),$(WITH_TESTS))
	@$(call compile,$(BUILD))
	$(call run_tests,$(BUILD))

test-sanitize: need-test $(VENV)/has-test python-packages
	@$(call configure,$(BUILD)/sanitize,$(WITH_TESTS) $(SANITIZED))
	@$(call compile,$(BUILD)/sanitize)
	$(SANITIZER_OPTIONS) $(call run_tests,$(BUILD)/sanitize)

test-threads: need-test need-threads $(VENV)/has-test
	@$(call configure,$(BUILD)/threads,$(WITH_TESTS) $(THREADED))
	@$(call compile,$(BUILD)/threads)
	tests/threads/watch.sh $(BUILD)/threads \
	  $(call run_tests,$(BUILD)/threads) --exclude-regex '$(NOT_THREADED)'

# The examples, on a small model that is downloaded from Hugging Face.
test-models: need-test $(VENV)/has-test python-packages
	@$(call configure,$(BUILD),$(WITH_TESTS))
	@$(call compile,$(BUILD)) --target plait_cli plait_python
	$(call run_tests,$(BUILD)) --build-config models --tests-regex '^model_'

# Adds what is new to tests/api/record/, unless something there is broken.
record-api: need-test $(VENV)/has-test python-packages
	@$(call configure,$(BUILD),$(WITH_TESTS))
	@$(call compile,$(BUILD)) --target api_parts
	RECORD_API=1 $(call run_tests,$(BUILD)) --tests-regex '^api_'

test-wheel: need-test $(VENV)/has-test
	PLAIT_IFNAME=lo $(VENV)/bin/python -m pytest -q -p no:cacheprovider --noconftest tests/python/check_wheel.py

# PyTorch's own tests of torch.distributed, with Gloo and with plait.
test-torch-suite: need-test $(VENV)/has-test python-packages
	@$(call configure,$(BUILD),$(WITH_TESTS))
	@$(call compile,$(BUILD)) --target plait_python
	PYTHONPATH=$(abspath $(BUILD))/python $(TORCH_PYTHON) -B tests/torch/suite.py $(BUILD)/torch-suite

test-emulated: need-emulated
	tests/kernel/emulated.sh $(BUILD)/emulated
	tests/matmul/emulated.sh $(BUILD)/emulated

# With a folder from `make gpu-deps`, it installs nothing.
test-gpu: $(if $(GPU_DEPS),,need-gpu)
	JOBS=$(JOBS) CMAKE_FLAGS='$(CMAKE_FLAGS)' tests/gpu/run.sh $(BUILD)/gpu $(GPU_DEPS)

gpu-deps: need-gpu
	tests/gpu/pack.sh $(or $(GPU_DEPS),gpu-deps)

# For ROUNDS rounds, or if it is set for MINUTES.
chaos: need-test $(VENV)/has-test
	@$(call configure,$(BUILD),$(WITH_TESTS))
	@$(call compile,$(BUILD)) --target chaos kv_chaos compat_programs
	tests/chaos/run.sh $(BUILD) $(SEED) $(ROUNDS) $(MINUTES)

# Every suite that crosses hosts, over UCX. UCX=PREFIX picks an installation other than the system's.
test-ucx: need-test $(VENV)/has-test
	@$(call configure,$(BUILD),$(WITH_TESTS))
	@$(call compile,$(BUILD))
	$(if $(UCX),LD_LIBRARY_PATH=$(abspath $(UCX))/lib) \
	  $(call run_tests,$(BUILD)) --build-config ucx --tests-regex '^ucx_'

test-scale: need-test $(VENV)/has-test
	@$(call configure,$(BUILD),$(WITH_TESTS))
	@$(call compile,$(BUILD)) --target test_scale_256
	$(BUILD)/bin/test_scale_256

test-faults: need-test $(VENV)/has-test
	@$(call configure,$(BUILD),$(WITH_TESTS))
	@$(call compile,$(BUILD)) --target faults
	$(BUILD)/bin/faults $(SEED) 1
	@$(call configure,$(BUILD)/sanitize,$(WITH_TESTS) $(SANITIZED))
	@$(call compile,$(BUILD)/sanitize) --target faults
	$(SANITIZER_OPTIONS) $(BUILD)/sanitize/bin/faults $(SEED) 1

test-large: need-test $(VENV)/has-test
	@$(call configure,$(BUILD),$(WITH_TESTS))
	@$(call compile,$(BUILD)) --target test_large
	$(BUILD)/bin/test_large

test-torchrun: need-test $(VENV)/has-test python-packages
	@$(call configure,$(BUILD),$(WITH_TESTS))
	@$(call compile,$(BUILD)) --target plait_python
	$(call run_tests,$(BUILD)) --build-config torchrun --tests-regex '^hosts_torchrun$$'

test-proxy-kills: need-test $(VENV)/has-test
	@$(call configure,$(BUILD),$(WITH_TESTS))
	@$(call compile,$(BUILD)) --target compat_programs
	tests/compat/kills.sh $(BUILD) $(SEED) $(KILLS)

test-torchfrtrace: need-test $(VENV)/has-test python-packages
	@$(call configure,$(BUILD),$(WITH_TESTS))
	@$(call compile,$(BUILD)) --target plait_cli trace_scenes
	PATH="$(TORCH_VENV)/bin:$$PATH" TEST_BIN_DIR=$(abspath $(BUILD))/bin PYTHONPATH=tests/cli \
	  $(VENV)/bin/python -m pytest tests/trace/check_torchfrtrace.py

# Each fuzzer runs for MINUTES. FUZZERS picks some, by the names of tests/fuzz/fuzz_NAME.c.
fuzz: need-fuzz
	tests/fuzz/run.sh $(BUILD)/fuzz $$(($(or $(MINUTES),1) * 60)) $(FUZZERS)

lint: lint-python lint-c

lint-tools: need-test need-lint $(VENV)/has-test $(VENV)/has-lint

lint-python: lint-tools python-packages
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy --python-executable $(TORCH_PYTHON)

lint-c: lint-tools
	@$(call configure,$(BUILD),$(WITH_TESTS))
	scripts/sources.sh '*.c' '*.h' '*.cpp' | xargs clang-format --dry-run --Werror
	scripts/sources.sh '*.c' '*.h' | xargs $(VENV)/bin/python scripts/check_includes.py
	scripts/sources.sh '*.c' '*.cpp' | xargs $(VENV)/bin/python scripts/tidy.py $(BUILD) $(TIDY_NODES)

format: need-lint $(VENV)/has-lint
	scripts/sources.sh '*.c' '*.h' '*.cpp' | xargs clang-format -i
	$(VENV)/bin/ruff check --select I --fix
	$(VENV)/bin/ruff format

bench: need-bench python-packages
	@$(call configure,$(BUILD),-DPLAIT_BUILD_TESTS=OFF -DPLAIT_BUILD_PYTHON=ON -DPython3_EXECUTABLE=$(TORCH_PYTHON))
	@$(call compile,$(BUILD))
	python3 -m bench --build $(BUILD) --python $(TORCH_PYTHON) $(BENCH_FLAGS)

install: all
	cmake --install $(BUILD) --prefix $(PREFIX)

clean:
	rm -rf $(BUILD)

need-%:
	@scripts/need.sh $*

python-packages: $(TORCH_VENV)/has-python

# It sees the packages of PLAIT_PYTHON, and gets only what that lacks.
$(VENV)-over-%/has-python: scripts/requirements-python.txt
	@echo "Installing what $(PLAIT_PYTHON) lacks of $< into $(@D)"
	@$(PLAIT_PYTHON) scripts/overlay_venv.py $(@D)
	@$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

$(VENV)/has-%: scripts/requirements-%.txt
	@echo "Installing the Python packages of $< into $(VENV)"
	@test -x $(VENV)/bin/pip || python3 -m venv $(VENV)
	@$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@
