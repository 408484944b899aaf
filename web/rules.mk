DASHBOARD := internal/server/dashboard/built/app/index.html
DASHBOARD_SOURCES = web/src web/test web/public web/index.html web/vite.config.ts
# What Vite needs. Go alone can build an executable, which then has no dashboard.
HAS_NODE := $(shell node -e 'const [a, b] = process.versions.node.split(".").map(Number); console.log(a > 20 || (a == 20 && b >= 19))' 2>/dev/null | grep -q true && command -v npm)

.PHONY: test-web lint-web format-web no-dashboard

bin/paddock .build/NOTICES: $(if $(HAS_NODE),$(DASHBOARD),no-dashboard)
dist: $(DASHBOARD)
lint: lint-web

no-dashboard:
	@echo "Building without the dashboard, which needs npm and Node 20.19 or later." >&2

web/node_modules/.package-lock.json: web/package.json web/package-lock.json
	cd web && npm ci --ignore-scripts --no-audit --no-fund

# With the folders, whose times change when a file is removed.
$(DASHBOARD): web/node_modules/.package-lock.json $(shell find web/src web/public sdk/typescript/src) web/index.html web/vite.config.ts
	cd web && node_modules/.bin/vite build --logLevel warn

# The dashboard in Chromium, against a real server. It leaves a picture of each page in .build/screenshots.
test-web: bin/paddock $(DASHBOARD) code chromium .build/tools/eslint .build/tools/gotestsum
	gotestsum --format=testname -- -count=1 -timeout=20m -tags=slow $(TESTFLAGS) ./test/web

lint-web: web/node_modules/.package-lock.json .build/tools/eslint
	tsc --project web
	eslint --config tools/node/eslint.modules.mjs --max-warnings=0 $(filter-out %.html,$(DASHBOARD_SOURCES))
	tools/node/node_modules/.bin/prettier --print-width=120 --log-level=warn --check $(DASHBOARD_SOURCES)

format-web: .build/tools/eslint
	tools/node/node_modules/.bin/prettier --print-width=120 --log-level=warn --write $(DASHBOARD_SOURCES)
