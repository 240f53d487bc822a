# The run fails if any other scenario fails, or if one of these passes. interop/README.md gives the reasons.
server:
  - tools-call-sampling
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
  - resources-subscribe
  - resources-unsubscribe
