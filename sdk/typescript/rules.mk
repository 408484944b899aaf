TYPESCRIPT_PACKAGE := .build/sdk/paddock-run-sdk-$(shell sed -n 's/^  "version": "\(.*\)",/\1/p' sdk/typescript/package.json).tgz
TYPESCRIPT_SOURCES = sdk/typescript/src sdk/typescript/test $(wildcard examples/*/*.ts examples/*/*.mts)

.PHONY: lint-typescript format-typescript chromium

dist clients: $(TYPESCRIPT_PACKAGE)
clients: chromium
lint: lint-typescript

# The directories are prerequisites too, because removing a file changes only its directory's time.
$(TYPESCRIPT_PACKAGE): $(shell find sdk/typescript/src) $(wildcard sdk/typescript/*.*) .build/tools/eslint
	sdk/typescript/pack.sh $(@D)

chromium:
	@scripts/packages.sh chromium

lint-typescript: .build/tools/eslint
	tsc --project sdk/typescript
	tsc --project sdk/typescript/tsconfig.browser.json
	eslint --config tools/node/eslint.modules.mjs --max-warnings=0 $(TYPESCRIPT_SOURCES) '{test/clients,examples,tools/node}/**/*.mjs'
	tools/node/node_modules/.bin/prettier --print-width=120 --log-level=warn --check $(TYPESCRIPT_SOURCES)

format-typescript: .build/tools/eslint
	tools/node/node_modules/.bin/prettier --print-width=120 --log-level=warn --write $(TYPESCRIPT_SOURCES)
