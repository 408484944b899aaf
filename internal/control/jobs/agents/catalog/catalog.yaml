# The coding agents that `--harness` names. docs/agents.md describes the format.
#
# A provider's own web search, web fetch and remote MCP bypass the gateway, so each entry turns them off unless
# .ProviderTools is set. If an entry does not mention such tools, the harness has none, or has only tools that make
# their requests from inside the sandbox.
version: 1
default: opencode

providers:
  anthropic: {secret: ANTHROPIC_API_KEY, url: "https://api.anthropic.com"}
  openai: {secret: OPENAI_API_KEY, url: "https://api.openai.com/v1"}
  google: {secret: GEMINI_API_KEY, url: "https://generativelanguage.googleapis.com"}
  openrouter: {secret: OPENROUTER_API_KEY, url: "https://openrouter.ai/api/v1"}
  amp: {secret: AMP_API_KEY, url: "https://ampcode.com"}
  augment: {secret: AUGMENT_API_TOKEN, url: "https://api.augmentcode.com"}
  cursor: {secret: CURSOR_API_KEY, url: "https://api2.cursor.sh", hosts: ["*.cursor.sh"]}
  factory: {secret: FACTORY_API_KEY, url: "https://api.factory.ai"}
  mistral: {secret: MISTRAL_API_KEY, url: "https://api.mistral.ai/v1"}
  moonshot: {secret: KIMI_API_KEY, url: "https://api.moonshot.ai/v1"}

harnesses:
  opencode:
    title: OpenCode
    tested: true
    npm: ["opencode-ai@1.19.5"]
    # Without ripgrep, OpenCode's search tools try to download it.
    apt: [ripgrep]
    # The install script has already linked the right build for this processor into opencode-ai.
    prune: ["node_modules/opencode-linux-*"]
    # OpenCode fetches a package for plugins at each start, unless its registry is unusable. Setting npm_config_offline
    # instead would also break the npm commands that the agent runs.
    command: 'env npm_config_@opencode-ai:registry=file:///dev/null "$HARNESS/bin/opencode" acp'
    providers: [anthropic, openai, google, openrouter]
    custom: openai
    env:
      # OpenCode's openai provider has a default model, but speaks only the Responses API, which few other servers have.
      # For Google and OpenRouter a default model is set here, because OpenCode's own default is an image model.
      OPENCODE_CONFIG_CONTENT: >-
        {{- $compatible := and .Custom .Model (eq .Provider "openai")}}
        {{- $id := .Provider}}{{if $compatible}}{{$id = "custom"}}{{end}}
        {{- $model := .Model}}
        {{- if eq .Provider "google"}}{{$model = or $model "gemini-3.1-pro-preview"}}{{end}}
        {{- if eq .Provider "openrouter"}}{{$model = or $model "anthropic/claude-sonnet-4.6"}}{{end}}
        {{- $url := .BaseURL}}
        {{- if eq .Provider "anthropic"}}{{$url = print $url "/v1"}}{{end}}
        {{- if eq .Provider "google"}}{{$url = print $url "/v1beta"}}{{end -}}
        {"share": "disabled", "autoupdate": false, "enabled_providers": [{{json $id}}],
        {{if $model}}"model": {{json (print $id "/" $model)}}, "small_model": {{json (print $id "/" $model)}},{{end}}
        "permission": {{if .Ask}}{"bash": "ask", "edit": "ask", "webfetch": "ask"}{{else}}{"*": "allow"}{{end}},
        "provider": { {{json $id}}: {
        {{if $compatible}}"npm": "@ai-sdk/openai-compatible",{{end}}
        {{if .Model}}"models": { {{json .Model}}: {} },{{end}}
        "options": {"baseURL": {{json $url}}, "apiKey": "{env:{{.Secret}}}"} } } }
      OPENCODE_DISABLE_AUTOUPDATE: "1"
      OPENCODE_DISABLE_DEFAULT_PLUGINS: "1"
      OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
      OPENCODE_DISABLE_MODELS_FETCH: "1"
    state: [.cache/opencode, .config/opencode, .local/share/opencode, .local/state/opencode]

  claude-code:
    title: Claude Code
    aliases: [claude]
    tested: true
    npm: ["@agentclientprotocol/claude-agent-acp@0.101.0", &node "node@22.24.0"]
    # The node package's install script has already linked the program out of this nested package.
    prune: [&node-copy "node_modules/node/node_modules", "node_modules/@anthropic-ai/claude-agent-sdk-linux-*-musl"]
    files:
      # WebFetch stays enabled, because it makes its requests from inside the sandbox.
      no-provider-tools: |
        #!/bin/sh
        for claude in "$HARNESS"/node_modules/@anthropic-ai/claude-agent-sdk-linux-*/claude; do
          exec "$claude" "$@" --disallowedTools WebSearch
        done
    # A sandbox from an earlier release does not have the wrapper, and relies on the gateway alone.
    command: >-
      env $([ -x "$HARNESS_WRAPPER" ] && echo "CLAUDE_CODE_EXECUTABLE=$HARNESS_WRAPPER")
      "$HARNESS/bin/node" "$HARNESS/bin/claude-agent-acp"
    providers: [anthropic]
    custom: anthropic
    env:
      ANTHROPIC_BASE_URL: "{{if .Custom}}{{.BaseURL}}{{end}}"
      ANTHROPIC_MODEL: "{{.Model}}"
      # A custom server may not have the small model that Claude Code uses for background tasks.
      ANTHROPIC_DEFAULT_HAIKU_MODEL: "{{if .Custom}}{{.Model}}{{end}}"
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
      CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION: "false"
      DISABLE_AUTOUPDATER: "1"
      DISABLE_TELEMETRY: "1"
      HARNESS_WRAPPER: "{{if not .ProviderTools}}{{.Dir}}/no-provider-tools{{end}}"
      # Without this, Claude Code refuses to bypass permissions when it runs as root.
      IS_SANDBOX: "1"
    modes: {allow: bypassPermissions, ask: default}
    state: [.claude, .claude.json]

  codex:
    title: Codex
    tested: true
    npm: ["@agentclientprotocol/codex-acp@2.13.0", "@openai/codex@0.172.0", *node]
    prune: [*node-copy, "node_modules/@openai/codex-linux-*/vendor/*/codex-resources/voice"]
    files:
      # These settings cannot go in CODEX_CONFIG, because Codex makes the requests before it has a session.
      quiet-codex: |
        #!/bin/sh
        exec "$HARNESS/bin/node" "$HARNESS/bin/codex" "$@" \
          -c features.plugins=false -c analytics.enabled=false -c check_for_update_on_startup=false
    command: '"$HARNESS/bin/node" "$HARNESS/bin/codex-acp"'
    providers: [openai]
    custom: openai
    env:
      # Codex's built-in provider would use WebSocket, and would save the key in a file.
      MODEL_PROVIDER: paddock
      CODEX_CONFIG: >-
        { {{if .Model}}"model": {{json .Model}},{{end}} "model_provider": "paddock",
        {{if not .ProviderTools}}"web_search": "disabled",{{end}}
        "model_providers": {"paddock": {"name": "Paddock", "base_url": {{json .BaseURL}}, "env_key": {{json .Secret}},
        "wire_api": "responses", "supports_websockets": false} } }
      CODEX_PATH: "{{.Dir}}/quiet-codex"
      NO_BROWSER: "1"
    modes: {allow: agent-full-access, ask: read-only}
    state: [.codex]
    limit: Codex asks for permission only to run a command outside its own sandbox, and that sandbox does not work here.

  gemini:
    title: Gemini CLI
    aliases: [gemini-cli]
    tested: true
    npm: ["@google/gemini-cli@0.72.0", *node]
    prune: [*node-copy]
    files:
      # Gemini CLI ignores this file unless only root can write to it and to every directory above it.
      defaults.json: |
        {
          "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
          "privacy": {"usageStatisticsEnabled": false}
        }
      # With directWebFetch, pages are fetched from inside the sandbox and not through Google.
      no-provider-tools.json: |
        {"tools": {"exclude": ["google_web_search"]}, "experimental": {"directWebFetch": true}}
    command: '"$HARNESS/bin/node" "$HARNESS/bin/gemini" --acp'
    providers: [google]
    custom: google
    env:
      GEMINI_MODEL: "{{.Model}}"
      GOOGLE_GEMINI_BASE_URL: "{{if .Custom}}{{.BaseURL}}{{end}}"
      GEMINI_CLI_AUTH_OVERRIDE: gemini-api-key
      GEMINI_CLI_NO_RELAUNCH: "true"
      GEMINI_CLI_SYSTEM_DEFAULTS_PATH: "{{.Dir}}/defaults.json"
      GEMINI_CLI_SYSTEM_SETTINGS_PATH: "{{if not .ProviderTools}}{{.Dir}}/no-provider-tools.json{{end}}"
      GEMINI_CLI_TRUST_WORKSPACE: "true"
    modes: {allow: yolo, ask: default}
    state: [.gemini]

  # The remaining entries follow each agent's documentation, and have not been tested.

  amp:
    title: Amp
    command: amp-acp
    providers: [amp]
    needs_provider_tools: true
    env:
      AMP_URL: "{{if .Custom}}{{.BaseURL}}{{end}}"
    limit: >-
      The template must have amp and the community adapter amp-acp. Amp chooses the model itself, and runs only with the
      preset provider-tools. It is not known whether Amp works with a placeholder for its key.

  auggie:
    title: Auggie
    npm: ["@augmentcode/auggie@0.36.0", *node]
    prune: [*node-copy]
    command: '"$HARNESS/bin/node" "$HARNESS/bin/auggie" --acp $HARNESS_FLAGS ${HARNESS_MODEL:+--model "$HARNESS_MODEL"}'
    providers: [augment]
    custom: augment
    env:
      HARNESS_MODEL: "{{.Model}}"
      HARNESS_FLAGS: "{{if not .ProviderTools}}--remove-tool web-search --remove-tool web-fetch{{end}}"
      AUGMENT_API_URL: "{{.BaseURL}}"
      AUGMENT_DISABLE_AUTO_UPDATE: "1"
    state: [.augment]
    limit: >-
      Give your tenant's URL as the base URL, and your session's access token as the key. It is not known whether Auggie
      works with a placeholder for that token.

  cline:
    title: Cline
    npm: ["cline@3.0.76", *node]
    prune: [*node-copy]
    files:
      no-provider-tools.json: |
        {"tools": {"web_search": {"enabled": false}}}
    command: 'env CLINE_API_KEY="$(printenv "$HARNESS_SECRET")" "$HARNESS/bin/node" "$HARNESS/bin/cline" --acp'
    providers: [anthropic, openrouter]
    env:
      HARNESS_SECRET: "{{.Secret}}"
      CLINE_PROVIDER: "{{.Provider}}"
      CLINE_MODEL: "{{.Model}}"
      CLINE_GLOBAL_SETTINGS_PATH: "{{if not .ProviderTools}}{{.Dir}}/no-provider-tools.json{{end}}"
    state: [.cline]
    limit: Cline takes no base URL. It sends your key straight to the provider, so a placeholder should work (untested).

  copilot:
    title: GitHub Copilot CLI
    npm: ["@github/copilot@1.0.102", *node]
    prune: [*node-copy, "node_modules/@github/copilot-linuxmusl-*"]
    command: 'env COPILOT_PROVIDER_API_KEY="$(printenv "$HARNESS_SECRET")" "$HARNESS/bin/node" "$HARNESS/bin/copilot" --acp'
    providers: [anthropic, openai, openrouter]
    custom: openai
    env:
      HARNESS_SECRET: "{{.Secret}}"
      COPILOT_PROVIDER_TYPE: '{{if eq .Provider "anthropic"}}anthropic{{else}}openai{{end}}'
      COPILOT_PROVIDER_BASE_URL: "{{.BaseURL}}"
      COPILOT_MODEL: "{{.Model}}"
      # Offline mode also turns off Copilot's web tools.
      COPILOT_OFFLINE: "true"
    state: [.cache/copilot, .copilot]
    limit: >-
      You must name a model. Copilot uses your provider's key and not a Copilot subscription, so a placeholder should
      work (untested).

  cursor:
    title: Cursor
    command: 'cursor-agent ${HARNESS_MODEL:+--model "$HARNESS_MODEL"} acp'
    providers: [cursor]
    needs_provider_tools: true
    env:
      HARNESS_MODEL: "{{.Model}}"
    state: [.config/cursor, .cursor]
    limit: >-
      The template must have cursor-agent, which runs only with the preset provider-tools. It is not known whether a
      placeholder works. If it does, real tokens enter the sandbox, because Cursor exchanges its key for session tokens.

  droid:
    title: Factory Droid
    npm: ["droid@0.215.0", *node]
    prune: [*node-copy]
    command: '"$HARNESS/bin/droid" exec --output-format acp $HARNESS_FLAGS ${HARNESS_MODEL:+--model "$HARNESS_MODEL"}'
    providers: [factory]
    env:
      HARNESS_MODEL: "{{.Model}}"
      HARNESS_FLAGS: "{{if not .ProviderTools}}--remove-tools web_search,fetch_url{{end}}"
      FACTORY_DROID_AUTO_UPDATE_ENABLED: "false"
    state: [.factory]
    limit: >-
      It is not known whether Droid works with a placeholder for its key, or whether it exchanges the key for tokens
      that enter the sandbox.

  goose:
    title: Goose
    command: goose acp
    providers: [anthropic, openrouter, openai]
    env:
      GOOSE_PROVIDER: "{{.Provider}}"
      GOOSE_MODEL: "{{.Model}}"
      GOOSE_MODE: "{{if .Ask}}approve{{else}}auto{{end}}"
      GOOSE_DISABLE_KEYRING: "1"
    state: [.config/goose, .local/share/goose, .local/state/goose]
    limit: >-
      The template must have goose, and you must name a model. Goose takes no base URL. It sends your key straight to
      the provider, so a placeholder should work (untested).

  kimi:
    title: Kimi Code
    npm: ["@moonshot-ai/kimi-code@2.1.0", *node]
    prune: [*node-copy]
    command: 'env KIMI_MODEL_API_KEY="$(printenv "$HARNESS_SECRET")" "$HARNESS/bin/node" "$HARNESS/bin/kimi" acp'
    providers: [moonshot, anthropic, openai]
    custom: openai
    env:
      HARNESS_SECRET: "{{.Secret}}"
      KIMI_MODEL_PROVIDER_TYPE: '{{if eq .Provider "moonshot"}}kimi{{else}}{{.Provider}}{{end}}'
      KIMI_MODEL_BASE_URL: "{{.BaseURL}}"
      KIMI_MODEL_NAME: "{{.Model}}"
      KIMI_DISABLE_TELEMETRY: "1"
    state: [.kimi-code]
    limit: You must name a model. The agent sends your key straight to the provider, so a placeholder should work (untested).

  mistral-vibe:
    title: Mistral Vibe
    command: vibe-acp
    providers: [mistral]
    env:
      VIBE_DISABLED_TOOLS: '{{if not .ProviderTools}}["web_search"]{{end}}'
      VIBE_ENABLE_CONNECTORS: "{{if not .ProviderTools}}false{{end}}"
    state: [.vibe]
    limit: >-
      The template must have vibe-acp, which takes its model and URL from its own settings. It sends your key straight
      to Mistral, so a placeholder should work (untested).

  pi:
    title: Pi
    npm: ["pi-acp@0.0.34", "@earendil-works/pi-coding-agent@1.10.0", *node]
    prune: [*node-copy]
    # The adapter finds pi on the PATH, and pi needs Node 22.
    command: 'env PATH="$HARNESS/bin:$PATH" "$HARNESS/bin/pi-acp"'
    providers: [anthropic, openai, google, openrouter]
    state: [.pi]
    limit: >-
      Pi takes its model and URL from its own settings, and puts its own Node first on the PATH. It sends your key
      straight to the provider, so a placeholder should work (untested).

  qwen-code:
    title: Qwen Code
    npm: ["@qwen-code/qwen-code@0.24.4", *node]
    prune: [*node-copy]
    command: 'env OPENAI_API_KEY="$(printenv "$HARNESS_SECRET")" "$HARNESS/bin/node" "$HARNESS/bin/qwen" --acp --auth-type openai'
    providers: [openrouter, openai]
    custom: openai
    env:
      HARNESS_SECRET: "{{.Secret}}"
      OPENAI_BASE_URL: "{{.BaseURL}}"
      OPENAI_MODEL: "{{.Model}}"
      ENABLE_WEB_SEARCH: "{{if not .ProviderTools}}false{{end}}"
    state: [.qwen]
    limit: You must name a model. The agent sends your key straight to the provider, so a placeholder should work (untested).
