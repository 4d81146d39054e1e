# Go cross-compiles, so the build stage always runs on the builder's own platform.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=dev
# No `go mod download`: it would also fetch what only the lab needs.
RUN --mount=type=cache,target=/go/pkg/mod \
    --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
      -ldflags "-s -w -X outrigger.dev/outrigger/internal/version.Version=$VERSION" \
      -o /outrigger ./cmd/outrigger

FROM scratch
# For targets whose API server has a publicly trusted certificate.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /outrigger /outrigger
# Numeric, so that the kubelet can check runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/outrigger"]
