name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: write
  packages: write

jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3

      - name: Check that the tag is the version of the package and the chart
        run: |
          version=${GITHUB_REF_NAME#v}
          test "$(node -p "require('./package.json').version")" = "$version"
          grep -qFx "version: $version" charts/sluice/Chart.yaml
          grep -qFx "appVersion: $version" charts/sluice/Chart.yaml
          grep -qF "sluice:$version" deploy/operator.yaml
          echo "VERSION=$version" >> "$GITHUB_ENV"
          echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >> "$GITHUB_ENV"

      - run: make test test-package
      - run: make release-files REPOSITORY="$REGISTRY/sluice"

      - name: Push the image and the chart
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker buildx build --push --platform linux/amd64,linux/arm64 \
            --build-arg NODE_VERSION="$(cat .node-version)" --tag "$REGISTRY/sluice:$VERSION" .
          helm push "build/release/sluice-$VERSION.tgz" "oci://$REGISTRY/charts"

      - name: Publish the package
        env:
          GH_TOKEN: ${{ github.token }}
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md build/release/*
          if [ -n "$NPM_TOKEN" ]; then
            npm config set //registry.npmjs.org/:_authToken "$NPM_TOKEN"
            npm publish "./build/release/sluice-operator-$VERSION.tgz"
          else
            echo "::notice::there is no NPM_TOKEN, so the package is only attached to the release"
          fi
