clients: test/clients/mcp/node_modules/.package-lock.json

# The official clients need Node 20 or later.
test/clients/mcp/node_modules/.package-lock.json: test/clients/mcp/package.json test/clients/mcp/package-lock.json
	cd test/clients/mcp && npm ci --ignore-scripts --no-audit --no-fund
