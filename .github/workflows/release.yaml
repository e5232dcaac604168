# A tag such as v0.1.0 runs daemonset/release. The image and the chart go to this repository's
# registry, and the other files to a release.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

jobs:
  tests:
    uses: ./.github/workflows/nightly.yaml
    permissions:
      contents: read

  macos:
    runs-on: macos-15
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build the commands
        run: |
          rustup update stable
          rustup target add aarch64-apple-darwin x86_64-apple-darwin
          cargo build --profile dist --locked --target aarch64-apple-darwin --target x86_64-apple-darwin
          mkdir macos
          cp target/aarch64-apple-darwin/dist/cgsight macos/cgsight-arm64
          cp target/x86_64-apple-darwin/dist/cgsight macos/cgsight-amd64
          test "$(macos/cgsight-arm64 --version)" = "cgsight ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: macos
          path: macos

  release:
    needs: [tests, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: macos
          path: ${{ runner.temp }}/macos
      - name: Install the tools
        run: |
          sudo apt-get update
          sudo apt-get install --yes buildah skopeo qemu-user
          python3 -m venv "$RUNNER_TEMP/zig"
          "$RUNNER_TEMP/zig/bin/pip" install cargo-zigbuild ziglang
          echo "$RUNNER_TEMP/zig/bin" >>"$GITHUB_PATH"
          rustup update stable
          rustup target add x86_64-unknown-linux-musl aarch64-unknown-linux-musl
      - name: Build
        run: |
          downloads="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
          MACOS_BINARIES=$RUNNER_TEMP/macos daemonset/release "ghcr.io/${GITHUB_REPOSITORY,,}" "$downloads" dist
      - name: Check that both binaries are the tag's version, and agree
        run: |
          test "$(target/x86_64-unknown-linux-musl/dist/cgsight --version)" = "cgsight ${GITHUB_REF_NAME#v}"
          tests/lab/try-release dist binaries
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          version=${GITHUB_REF_NAME#v}
          skopeo login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          skopeo copy --all "oci-archive:dist/cgsight-$version-image.tar" "docker://ghcr.io/${GITHUB_REPOSITORY,,}:$version"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "dist/cgsight-$version.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
          gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
