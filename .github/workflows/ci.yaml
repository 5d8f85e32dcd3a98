name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  # The runners have conda too. This keeps the path for users without it tested.
  TOOLS_SOURCE: releases

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        # The versions of the Dockerfile.
        tofu: [1.12.6, 1.11.14, 1.10.10]
    env:
      TOFU_VERSION: ${{ matrix.tofu }}
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - run: sudo apt-get update && sudo apt-get install --yes openssh-server
      - run: npm test
      - run: npm run test:release
      - run: npm run test:backends

  image-test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - run: sudo apt-get update && sudo apt-get install --yes buildah debian-archive-keyring debootstrap openssh-server
      - run: command -v runc || sudo apt-get install --yes runc
      - run: sudo env "PATH=$PATH" "TOOLS_SOURCE=$TOOLS_SOURCE" npm run test:image

  runners:
    runs-on: ubuntu-24.04
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - run: sudo apt-get update && sudo apt-get install --yes buildah debian-archive-keyring debootstrap openssh-server
      - run: command -v runc || sudo apt-get install --yes runc
      - run: npm run test:runners
      - uses: helm/kind-action@v1
        with: { install_only: true }
      - run: sudo env "PATH=$PATH" "TOOLS_SOURCE=$TOOLS_SOURCE" npm run test:cluster -- --kind

  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Build the image
        run: |
          docker buildx build --platform linux/amd64,linux/arm64 --provenance=false \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --output "type=oci,tar=false,dest=$RUNNER_TEMP/image" .
      - name: Start its programs on both architectures
        run: |
          for platform in linux/amd64 linux/arm64; do
            docker buildx build --platform "$platform" --load --tag smoke .
            docker run --rm --platform "$platform" --entrypoint sh smoke \
              -ec 'crossplane-opentofu-provider --version; tofu version; tofu-1.11 version; tofu-1.10 version'
          done
      - run: npm ci
      - run: npm run package -- --image "$RUNNER_TEMP/image"
      - if: github.ref_type == 'tag'
        uses: actions/upload-artifact@v4
        with: { name: xpkg, path: dist/xpkg, compression-level: 0, if-no-files-found: error }
      - run: npm run krew -- --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - if: github.ref_type == 'tag'
        uses: actions/upload-artifact@v4
        with: { name: krew, path: dist/krew, compression-level: 0, if-no-files-found: error }

  # A job of its own, so that no npm dependency runs where packages can be written.
  publish:
    if: github.ref_type == 'tag'
    needs: [test, image-test, runners, package]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - name: Check that the tag is the version that the controller reports
        run: |
          version=v$(jq --raw-output .version package.json)
          if [ "$GITHUB_REF_NAME" != "$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but package.json says $version."
            exit 1
          fi
      - uses: actions/download-artifact@v5
        with: { name: xpkg, path: dist/xpkg }
      - uses: actions/setup-go@v6
        with: { go-version: stable, cache: false }
      - run: go install github.com/google/go-containerregistry/cmd/crane@v0.21.6
      - name: Push the packages
        env:
          TOKEN: ${{ github.token }}
        run: |
          crane auth login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          repository=ghcr.io/${GITHUB_REPOSITORY,,}
          crane push dist/xpkg/provider "$repository:$GITHUB_REF_NAME" | tee -a "$GITHUB_STEP_SUMMARY"
          crane push dist/xpkg/configuration "$repository-configuration:$GITHUB_REF_NAME" | tee -a "$GITHUB_STEP_SUMMARY"
      - uses: actions/download-artifact@v5
        with: { name: krew, path: dist/krew }
      - name: Release the plugin
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/krew/*
