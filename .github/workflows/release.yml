# Builds the binaries. For a tag such as v1.2.3 it also attaches them to a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
      # The binary then needs no OpenSSL where it is installed.
      OPENSSL_STATIC: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup update --no-self-update stable && cargo +stable build --release --locked
      - name: Try the binary away from the checkout
        working-directory: ${{ runner.temp }}
        run: '"$GITHUB_WORKSPACE/target/release/pipe" check saas'
      - run: tar -czf "pipe-$TARGET.tar.gz" -C target/release pipe
      - uses: actions/upload-artifact@v4
        with:
          name: pipe-${{ matrix.target }}
          path: pipe-${{ matrix.target }}.tar.gz

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum pipe-*.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes pipe-*.tar.gz SHA256SUMS
