PYTHON_SDK := .build/sdk/paddock_sdk-$(shell sed -n 's/^version = "\(.*\)"/\1/p' sdk/python/pyproject.toml)-py3-none-any.whl

dist clients: $(PYTHON_SDK)
# The environment that has ruff also has pytest.
clients: .build/tools/ruff test-python-packages

.PHONY: test-python-packages
test-python-packages:
	@scripts/packages.sh git openssl

# This also builds the sdist, from which the wheel is built.
$(PYTHON_SDK): .build/python-packaging/ready $(shell find sdk/python/src -name '*.py') $(addprefix sdk/python/,pyproject.toml README.md LICENSE)
	rm -f .build/sdk/paddock_sdk-*
	.build/python-packaging/bin/python -m build --quiet --no-isolation --outdir $(@D) sdk/python

# The downloaded wheels are kept, so that the tests can install the SDK without a registry.
.build/python-packaging/ready: tools/python/packaging.txt
	@scripts/packages.sh python3 python3-venv
	python3 -m venv --clear $(@D)
	$(@D)/bin/pip download --quiet --disable-pip-version-check --only-binary=:all: --dest $(@D)/wheels --requirement $<
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-index --find-links $(@D)/wheels build flit_core
	touch $@
