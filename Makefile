FUZZTIME ?= 2m
RACE ?= ./...
MUTATE ?= decide breaker turn state step
MODULES = . bench internal/app/inspector/browsertest internal/wire/sdktest

# The word host stands for this machine.
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

.PHONY: build release dist test race lint crash harmless fuzz mutate bench interop interop-coding conformance chaos real-model real-reflection

build:
	go build -o bin/belay ./cmd/belay

# Static binaries in dist/, with their checksums. Go stamps each with the tag or commit.
release:
	rm -rf dist
	@for platform in $(patsubst host,$$(go env GOHOSTOS)/$$(go env GOHOSTARCH),$(PLATFORMS)); do \
		export GOOS=$${platform%/*} GOARCH=$${platform#*/} CGO_ENABLED=0; \
		binary=dist/belay-$$GOOS-$$GOARCH$$(go env GOEXE); \
		echo "$$binary"; \
		go build -buildvcs=auto -trimpath -ldflags '-s -w' -o "$$binary" ./cmd/belay || exit 1; \
	done
	cd dist && shasum -a 256 belay-* >SHA256SUMS

# Beside those, the wheels and npm packages that carry them, and a Docker context: see docs/guides/install.md.
dist: release
	packaging/build.sh dist
	cd dist && shasum -a 256 belay[-_]* >SHA256SUMS

test:
	go test ./...

race:
	go test -race $(RACE)

# The linter's cache records absolute paths, so one that is shared with another checkout gives false reports.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/.cache/golangci-lint
lint:
	for module in $(MODULES); do (cd $$module && golangci-lint run ./...) || exit 1; done

# The crash property test, with many more seeds than `go test` gives it.
crash:
	go test -run TestCrashAtEveryAppend -timeout 1h ./test -worlds 300

# The gateway's property tests, with many more programs than `go test` gives them.
harmless:
	go test -run 'TestWithNoFault|TestNoWriteRunsTwice' -timeout 1h ./internal/gateway -seeds 3000

# Every fuzz target in turn.
fuzz:
	@git grep -o '^func Fuzz[A-Za-z]*' -- '*_test.go' | while IFS=': ' read -r file _ target; do \
		echo "$$target"; \
		go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1x "./$$(dirname $$file)" || exit 1; \
	done

# Mutation testing of the engine's rules, each package against its own tests. It lists the mutants
# that survive. Gremlins tries only what the coverage profile marks, which leaves out the conditions
# of a switch's cases, so it is given a `go` whose profile marks every line.
# It copies the module, so it is given a copy without build output. It derives its timeout from one
# run of the tests, so that run must find the build cached and must not be cached itself.
mutate:
	@copy=$$(mktemp -d) && trap 'rm -rf "$$copy"' EXIT && \
	git ls-files -z --cached --others --exclude-standard | tar -c --null -T - -f - | tar -x -C "$$copy" -f - && \
	cd "$$copy" && export GOFLAGS='-trimpath -count=1' && \
	GOBIN="$$copy/.bin" go install github.com/go-gremlins/gremlins/cmd/gremlins@v0.6.0 && \
	printf '%s\n' '#!/bin/sh' 'PATH=$${PATH#*:}' '[ "$$3" = -coverprofile ] || exec go "$$@"' \
		'go "$$@" && sed -i.old "s/[.]go:.*/.go:1.1,99999.1 1 1/" "$$4"' >.bin/go && chmod +x .bin/go && \
	for package in $(MUTATE); do \
		go test -cover ./internal/engine/$$package && go test ./internal/engine/$$package && \
		PATH="$$copy/.bin:$$PATH" nice gremlins unleash --workers 1 --timeout-coefficient 10 \
			--invert-logical --invert-assignments --invert-loopctrl --remove-self-assignments \
			--output-statuses lt ./internal/engine/$$package || exit 1; \
	done

bench:
	go test -run '^$$' -bench . ./...

# Eleven frameworks, with and without Belay: see docs/guides/frameworks.md.
interop:
	interop/run.sh

# The real Codex and Claude Code against a scripted model: see docs/guides/frameworks.md.
interop-coding:
	interop/coding/run.sh

# The official MCP conformance suite, with its reference server behind the gateway: see docs/guides/mcp.md.
conformance:
	interop/conformance/run.sh

# 1,000 runs under Temporal and PostgreSQL, while workers and the database die: see docs/guides/temporal.md.
chaos:
	go run ./test/chaos

# These two download and run a small language model: see realmodel/README.md.
real-model:
	realmodel/run.sh files

real-reflection:
	realmodel/run.sh reflection
