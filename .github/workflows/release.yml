name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  release:
    needs: ci
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Name the version and the image
        run: |
          echo "VERSION=${GITHUB_REF_NAME#v}" >> "$GITHUB_ENV"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}" >> "$GITHUB_ENV"
      - name: Build the package and the image
        run: |
          pipx run build
          docker build --file .ci/Dockerfile --build-arg "VERSION=$VERSION" --tag "$IMAGE" .
      - name: Check that both have the tag's version
        run: |
          test -f "dist/codabot-$VERSION-py3-none-any.whl"
          test "$(docker run --rm "$IMAGE" --version)" = "codabot, version $VERSION"
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker push "$IMAGE"
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes --notes "Image: $IMAGE"
