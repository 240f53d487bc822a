version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    depguard:
      # Imports point down the layers that ARCHITECTURE.md lists. Each rule names what lies above a layer.
      rules:
        gateway:
          # The gateway commits no event itself, so it has no use for the executor or for leases.
          files:
            - "${base-path}/internal/gateway/*.go"
            - "!$test"
          deny:
            - pkg: github.com/belay/belay/internal/app
            - pkg: github.com/belay/belay/internal/testkit
            - pkg: github.com/belay/belay/test
            - pkg: github.com/belay/belay/internal/engine/step
            - pkg: github.com/belay/belay/internal/engine/lease
        api:
          # The public API and the packages beside it know nothing of the program.
          files:
            - "${base-path}/*.go"
            - "${base-path}/{belaytest,metrics,notify,temporal}/*.go"
            - "!$test"
          deny:
            - pkg: github.com/belay/belay/internal/app
            - pkg: github.com/belay/belay/internal/testkit
            - pkg: github.com/belay/belay/test
            - pkg: github.com/belay/belay/internal/gateway
        upkeep:
          # Upkeep builds on the engine.
          files:
            - "${base-path}/internal/upkeep/**"
            - "!$test"
          deny:
            - pkg: github.com/belay/belay/internal/app
            - pkg: github.com/belay/belay/internal/testkit
            - pkg: github.com/belay/belay/test
            - pkg: github.com/belay/belay/internal/gateway
            - pkg: github.com/belay/belay$
        engine:
          # The engine builds on its parts.
          files:
            - "${base-path}/internal/engine/*.go"
            - "!$test"
          deny:
            - pkg: github.com/belay/belay/internal/app
            - pkg: github.com/belay/belay/internal/testkit
            - pkg: github.com/belay/belay/test
            - pkg: github.com/belay/belay/internal/gateway
            - pkg: github.com/belay/belay$
            - pkg: github.com/belay/belay/internal/upkeep
        parts:
          # The engine's parts do not know the engine.
          files:
            - "${base-path}/internal/engine/*/*.go"
            - "!$test"
          deny:
            - pkg: github.com/belay/belay/internal/app
            - pkg: github.com/belay/belay/internal/testkit
            - pkg: github.com/belay/belay/test
            - pkg: github.com/belay/belay/internal/gateway
            - pkg: github.com/belay/belay$
            - pkg: github.com/belay/belay/internal/upkeep
            - pkg: github.com/belay/belay/internal/engine$
        rules:
          # The rules and the fold lie below the executor, and do no I/O and draw no random numbers.
          files:
            - "${base-path}/internal/engine/{decide,event,repair,state,transcript,turn}/*.go"
            - "!$test"
          deny:
            - pkg: github.com/belay/belay/internal/engine/step
            - pkg: github.com/belay/belay/internal/engine/lease
            - pkg: github.com/belay/belay/internal/engine/breaker
            - pkg: os
            - pkg: math/rand
        fold:
          # The fold and the decision lie below the turn rules, and run no code of the user.
          files:
            - "${base-path}/internal/engine/{decide,event,state}/*.go"
            - "!$test"
          deny:
            - pkg: github.com/belay/belay/internal/engine/turn
            - pkg: github.com/belay/belay/internal/engine/transcript
            - pkg: context
        adapters:
          # Adapters know only the leaves. Packages mcp and openapi may import the root, to offer their tools.
          files:
            - "${base-path}/{model,route,store}/*/*.go"
            - "${base-path}/internal/wire/**"
            - "${base-path}/internal/storekit/*.go"
            - "!$test"
          deny:
            - pkg: github.com/belay/belay/internal/app
            - pkg: github.com/belay/belay/internal/testkit
            - pkg: github.com/belay/belay/test
            - pkg: github.com/belay/belay/internal/gateway
            - pkg: github.com/belay/belay/internal/upkeep
            - pkg: github.com/belay/belay/internal/engine
        leaves:
          # Leaves know nothing above them.
          files:
            - "${base-path}/{belaytype,failure,journal,model,route}/*.go"
            - "${base-path}/internal/{access,httpx,mask,money,picture,placeholder,proc,refuse,schema,shell,sse,stopreason,tracecontext}/*.go"
            - "!$test"
          deny:
            - pkg: github.com/belay/belay/internal/app
            - pkg: github.com/belay/belay/internal/testkit
            - pkg: github.com/belay/belay/test
            - pkg: github.com/belay/belay/internal/gateway
            - pkg: github.com/belay/belay$
            - pkg: github.com/belay/belay/internal/upkeep
            - pkg: github.com/belay/belay/internal/engine
            - pkg: github.com/belay/belay/internal/wire
            - pkg: github.com/belay/belay/model/
            - pkg: github.com/belay/belay/route/
            - pkg: github.com/belay/belay/store/
        core:
          # The root package and what it builds on link no driver and no transport SDK.
          files:
            - "${base-path}/*.go"
            - "${base-path}/{belaytype,failure,journal,model,route}/*.go"
            - "${base-path}/internal/{engine,upkeep}/**"
            - "${base-path}/internal/{mask,money,placeholder,refuse,schema,sse,stopreason,tracecontext}/*.go"
            - "!$test"
          deny:
            - pkg: github.com/belay/belay/store/
            - pkg: github.com/belay/belay/route/
            - pkg: github.com/belay/belay/model/
            - pkg: github.com/modelcontextprotocol
            - pkg: google.golang.org
            - pkg: modernc.org
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/belay/belay
