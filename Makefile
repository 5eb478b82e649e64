export CGO_ENABLED = 0

VERSION := $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
GOLANGCI_LINT_VERSION := v2.13.2
GOLANGCI_LINT := $(shell go env GOPATH)/bin/golangci-lint-$(GOLANGCI_LINT_VERSION)
SHELL_FILES = .ci/run $(shell git ls-files '*.sh')
LUA_FILES = $(shell git ls-files '*.lua')

.PHONY: build demo bench test test-vm soak lint clean

build:
	go build -ldflags '-X dataaccelerator/internal/version.fromGit=$(VERSION)' -o bin/ ./cmd/...

demo: build
	@sh examples/demo.sh bin "$$(go env GOROOT)/src"

test:
	@scripts/install-packages.sh --check
	go test -timeout 30m -parallel 8 $$(go list ./... | grep -v /test/standalone)
	@# A standalone daemon would take a lab's job for one of its own, since it sees every process.
	go test -timeout 15m -parallel 8 ./test/standalone
	CGO_ENABLED=1 go test -race -run 'Model|SoakInSimulation' ./test/soak

soak:
	go test -timeout 3h -count 1 -parallel 1 -v -run Soak ./test/soak -cycles 1000 -lab-cycles 100 $(SOAK_FLAGS)

test-vm:
	go test -tags vm -timeout 2h -count 1 -v ./test/vm $(VM_FLAGS)

bench: build
	go run ./test/bench $(BENCH_FLAGS)

lint: $(GOLANGCI_LINT)
	go mod tidy -diff
	go vet -tags vm ./...
	$(GOLANGCI_LINT) run --allow-serial-runners ./...
	shellcheck $(SHELL_FILES)
	$(if $(LUA_FILES),luacheck --quiet $(LUA_FILES))

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/.tools go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	install -D .tools/golangci-lint $@

clean:
	rm -rf bin dist .tools
