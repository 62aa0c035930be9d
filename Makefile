.PHONY: build dist modules test test-engine chaos fuzz lint bench

# The packages to test, and flags for the benchmark (`go run ./tools/bench -h` lists them).
PACKAGES ?= ./...
BENCH ?=

build:
	CGO_ENABLED=0 go build -trimpath -o bin/tutti ./cmd/tutti

# VERSION=1.2.3 numbers the release, and PLATFORMS=linux/amd64 narrows it.
dist:
	go run ./tools/dist $(if $(VERSION),-version '$(VERSION)') $(if $(PLATFORMS),-platforms '$(PLATFORMS)')

# Fetches all that the tests build, for a run with no network.
modules:
	go mod download

# gotestsum prints a line for each package, and ends with what failed and what was skipped, each with its reason.
# End-to-end tests mostly wait, so more of them run at once than a small machine has cores.
gotest = go tool gotestsum --format-hide-empty-pkg -- -count=1 -timeout=60m -parallel=6

# These packages start no goroutine, and their property tests take ten times as long under the race detector.
sequential = $(addprefix tutti/internal/,plan target/kube/manifest)
listed = $(shell go list $(PACKAGES))
plain = $(filter $(sequential),$(listed))
raced = $(filter-out $(sequential),$(listed))
# A binary is watched whole or not at all: a library left out brings unwatched copies of sync's generic code, and false reports.

# Property tests run the same cases every time; RAPID_SEED=0 draws new ones.
test: export RAPID_SEED ?= 1
test:
ifeq ($(RACE),1)
	@$(if $(plain),$(gotest) $(plain))
	@$(if $(raced),$(gotest) -race $(raced))
else
	@$(gotest) $(PACKAGES)
endif

# What differs between engines: the driver's contract, adoption, and the safety of data.
test-engine: export RAPID_SEED ?= 1
test-engine:
	@$(gotest) -run '^Test(ContractWithContainers|Adopt|Data|Engine)' ./internal/target/local/... ./test/e2e

# The full counts of the trials that `make test` runs a few of. CHAOS narrows them, as -run does.
CHAOS ?= ^TestChaos
chaos:
	TUTTI_CHAOS=full go test ./test/e2e -count=1 -timeout=6h -parallel=4 -v -run '$(CHAOS)'

# Each fuzzer in turn, for FUZZTIME. FUZZ narrows them, as -run does; `make test` runs only their seeds.
FUZZ ?= ^Fuzz
FUZZTIME ?= 40s
fuzz:
	@failed=; for found in $$(grep -roE --include='*_test.go' '^func Fuzz\w+' internal test | sed 's/:func /:/' | sort); do \
		name=$${found#*:}; echo $$name | grep -qE '$(FUZZ)' || continue; echo "== $$name"; \
		go test ./$${found%/*} -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 30x $(FUZZFLAGS) || failed="$$failed $$name"; \
	done; test -z "$$failed" || { echo "failed:$$failed"; exit 1; }

lint:
	@files=$$(gofmt -l cmd examples internal test tools) && test -z "$$files" || { echo "gofmt would change: $$files"; exit 1; }
	go mod tidy -diff
	go vet ./...
	GOOS=darwin go vet ./...
	golangci-lint run ./...
	biome lint --error-on-warnings

bench: build
	go run ./tools/bench $(BENCH)
	go test ./test/e2e -run '^$$' -bench BenchmarkWatchSync
	go test ./test/e2e -run '^$$' -bench BenchmarkDashboard -benchtime 9x -timeout 30m
