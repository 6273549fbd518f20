# A tag vVERSION makes a draft release. Started by hand on a branch, it only tests and builds.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Run all tests
        if: runner.os == 'Linux'
        run: |
          # Ubuntu keeps user namespaces from the fence and from the tests.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          scripts/test
      # The other tests drive Linux programs.
      - name: Run the system layer's tests and the main job
        if: runner.os != 'Linux'
        run: |
          cargo test --locked --package withy-os
          cargo build --locked --package withy
          tests/packages/smoke target/debug/withy

  linux:
    runs-on: ubuntu-24.04
    # The packages need a glibc no newer than that of the system that builds them.
    container: rust:1.95.0-bookworm
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: |
          git config --global --add safe.directory "$PWD"
          apt-get update
          apt-get install --yes --no-install-recommends python3 rpm squashfs-tools
      - run: scripts/package --out dist tar deb rpm appimage
      - uses: actions/upload-artifact@v7
        with:
          name: packages-linux
          path: dist

  install-linux:
    needs: linux
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          name: packages-linux
          path: dist
      - name: The .deb
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          sudo apt-get update
          sudo apt-get install --yes ./dist/*.deb
          tests/packages/smoke withy --fenced
      - name: The AppImage
        run: |
          chmod +x dist/*.AppImage
          tests/packages/smoke dist/*.AppImage --fenced
      - name: The .rpm
        run: |
          docker run --rm --init --volume "$PWD:/withy:ro" fedora bash -ec '
            dnf install --assumeyes /withy/dist/*.rpm util-linux
            runuser --user nobody /withy/tests/packages/smoke withy'

  macos:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal \
            --target aarch64-apple-darwin,x86_64-apple-darwin
          brew install librsvg
      - run: packaging/macos/build dist
      - name: Install the image
        run: |
          hdiutil attach -mountpoint "$RUNNER_TEMP/image" dist/*.dmg
          cp -R "$RUNNER_TEMP/image/Withy.app" /Applications
          hdiutil detach "$RUNNER_TEMP/image"
          lipo /Applications/Withy.app/Contents/MacOS/withy -verify_arch arm64 x86_64
          tests/packages/smoke /Applications/Withy.app/Contents/MacOS/withy --fenced
      - uses: actions/upload-artifact@v7
        with:
          name: packages-macos
          path: dist

  stage-windows:
    runs-on: windows-2025
    outputs:
      version: ${{ steps.stage.outputs.version }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --release --locked --package withy
        env:
          # So that it needs no Visual C++ runtime.
          RUSTFLAGS: -C target-feature=+crt-static
      - id: stage
        run: |
          packaging/stage target/release/withy.exe stage
          echo "version=$(stage/bin/withy.exe --version | cut -d ' ' -f 2)" >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v7
        with:
          name: stage-windows
          path: stage

  windows:
    needs: stage-windows
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          name: stage-windows
          path: stage
      - run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends icoutils librsvg2-bin nsis zip
      - run: packaging/windows/build "$VERSION" stage dist
        env:
          VERSION: ${{ needs.stage-windows.outputs.version }}
      - uses: actions/upload-artifact@v7
        with:
          name: packages-windows
          path: dist

  install-windows:
    needs: windows
    runs-on: windows-2025
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          name: packages-windows
          path: dist
      - shell: pwsh
        run: exit (Start-Process (Get-Item dist/*-setup.exe) /S -Wait -PassThru).ExitCode
      - run: tests/packages/smoke "$(cygpath "$LOCALAPPDATA")/Programs/Withy/withy.exe"

  release:
    if: github.ref_type == 'tag'
    needs: [test, install-linux, macos, install-windows]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: packages-*
          merge-multiple: true
      - name: Make a draft
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
        run: |
          if [[ ! -e withy-${GITHUB_REF_NAME#v}-linux-x86_64.tar.gz ]]; then
            echo "::error::$GITHUB_REF_NAME is not the version in Cargo.toml"
            exit 1
          fi
          # GitHub would rename a file with a tilde, and its checksum would not find it.
          for file in withy*; do [[ $file != *~* ]] || mv "$file" "${file//\~/-}"; done
          sha256sum withy* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes withy* SHA256SUMS
