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
      rules:
        core:
          # The root package and what it builds on link no driver and no transport SDK.
          files:
            - "${base-path}/*.go"
            - "${base-path}/{failure,journal,model,route}/*.go"
            - "${base-path}/internal/{carry,conversation,decide,door,event,fill,gate,lease,lesson,mask,schema,shelf,spans,state,stats,step}/*.go"
            - "!$test"
          deny:
            - pkg: github.com/belay/belay/store/
            - pkg: github.com/belay/belay/route/
            - pkg: github.com/belay/belay/model/
            - pkg: github.com/modelcontextprotocol
            - pkg: google.golang.org
            - pkg: modernc.org
        pure:
          # Folding and deciding do no I/O and draw no random numbers.
          files:
            - "${base-path}/internal/{conversation,decide,state}/*.go"
            - "!$test"
          deny:
            - pkg: context
            - pkg: os
            - pkg: math/rand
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
