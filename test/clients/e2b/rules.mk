# The "older" clients predate POST /v2/sandboxes.
clients: $(foreach set,newest older,test/clients/e2b/$(set)/node_modules/.package-lock.json .build/e2b/$(set)/ready)

test/clients/e2b/%/node_modules/.package-lock.json: test/clients/e2b/%/package.json test/clients/e2b/%/package-lock.json
	cd $(<D) && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error

.build/e2b/%/ready: test/clients/e2b/%/requirements.txt
	@scripts/packages.sh python3 python3-venv
	python3 -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@
