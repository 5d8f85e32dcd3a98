# Holds node at /usr/local/bin/node, and npm. Pinned, since 24.17 and 24.18 cannot match an IPv6 address in a certificate.
ARG NODE_IMAGE=docker.io/library/node:24.16.0-trixie-slim
# The same Debian release as NODE_IMAGE, or a later one.
ARG BASE_IMAGE=docker.io/library/debian:trixie-slim
ARG TOFU_VERSION=1.12.6

# The first two stages run on the builder's own platform, so only apt is ever emulated.
FROM --platform=$BUILDPLATFORM ${NODE_IMAGE} AS bundle
WORKDIR /src
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY package/bundle.mjs package/
COPY src src
RUN npm run build

FROM --platform=$BUILDPLATFORM ${BASE_IMAGE} AS tofu
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl
ARG TARGETARCH
ARG TOFU_VERSION
# Separated by spaces. Each is installed under its minor version, as in tofu-1.10.
ARG OTHER_TOFU_VERSIONS="1.11.14 1.10.10"
ARG TOFU_RELEASES=https://github.com/opentofu/opentofu/releases/download
COPY package/image/fetch-tofu.sh /
RUN sh /fetch-tofu.sh "$TOFU_RELEASES" "$TARGETARCH" /out "$TOFU_VERSION" $OTHER_TOFU_VERSIONS

FROM ${NODE_IMAGE} AS node

FROM ${BASE_IMAGE}
# Crossplane runs providers as uid 2000, and OpenShift as any uid in group 0.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
      bash ca-certificates curl git libatomic1 libnss-wrapper openssh-client tini \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 2000 tofu \
 && useradd --uid 2000 --gid 2000 --home-dir /tofu/home --no-create-home --no-log-init --shell /bin/bash tofu \
 && install --directory --owner 2000 --group 0 --mode 0775 /tofu
COPY --from=node /usr/local/bin/node /usr/local/bin/node
COPY --from=tofu /out/ /usr/local/
COPY --chmod=0755 package/image/entrypoint.sh /usr/local/bin/crossplane-opentofu-provider
COPY --chmod=0755 package/image/entrypoint.sh /usr/local/bin/crossplane-opentofu-runner
COPY --from=bundle /src/dist/crossplane-opentofu-provider.js /usr/local/lib/crossplane-opentofu-provider.mjs
COPY --from=bundle /src/dist/crossplane-opentofu-runner.js /usr/local/lib/crossplane-opentofu-runner.mjs
ARG TOFU_VERSION
ENV TF_IN_AUTOMATION=1 OPENTOFU_VERSION=${TOFU_VERSION}
USER 2000:2000
EXPOSE 8080 8081
ENTRYPOINT ["crossplane-opentofu-provider"]
