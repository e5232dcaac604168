# A tag such as v0.1.0 publishes the image for amd64 and arm64 and the chart to this repository's
# registry, and the binaries to a release.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

jobs:
  build:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build the image, and check that it runs and is the tag's version
        run: |
          docker build --file daemonset/image/Dockerfile --provenance=false --tag cgsight .
          test "$(docker run --rm cgsight --version)" = "cgsight ${GITHUB_REF_NAME#v}"
      - name: Push it
        env:
          TOKEN: ${{ github.token }}
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker tag cgsight "$image"
          docker push "$image"
      - name: Pack the binary
        run: |
          docker cp "$(docker create cgsight):/usr/local/bin/cgsight" cgsight
          tar -czf "cgsight-${GITHUB_REF_NAME#v}-linux-$ARCH.tar.gz" cgsight
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: cgsight-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Join both architectures under one tag
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Publish the chart, pointing at that image
        run: |
          sed -i "s|repository: localhost/cgsight|repository: ghcr.io/${GITHUB_REPOSITORY,,}|; /No image is published/d" daemonset/chart/values.yaml
          helm package daemonset/chart --destination dist
          helm push "dist/cgsight-${GITHUB_REF_NAME#v}.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Create the release
        run: |
          (cd dist && sha256sum cgsight-* >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
