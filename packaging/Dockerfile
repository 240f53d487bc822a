# The context is dist/docker, which `make dist` fills. The base holds root certificates, time zones and no shell.
FROM gcr.io/distroless/static-debian12:nonroot
ARG TARGETARCH
COPY belay-linux-${TARGETARCH} /usr/local/bin/belay

# Belay reads belay.yaml here and keeps its default store here, so mount a volume on it.
WORKDIR /home/nonroot
EXPOSE 23529
ENTRYPOINT ["/usr/local/bin/belay"]
# Off loopback, serve needs BELAY_TOKEN.
CMD ["serve", "--listen", "0.0.0.0:23529"]
