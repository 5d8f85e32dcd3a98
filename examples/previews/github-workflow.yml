# Comments on each pull request with what it would do. It needs kubectl, Node and kubectl-tofu on the runner, and the
# kubeconfig of the account tofu-ci in the secret CI_KUBECONFIG.
name: Preview

on:
  pull_request:

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: preview-${{ github.ref }}
  cancel-in-progress: true

jobs:
  preview:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - name: Plan
        shell: bash
        env:
          CI_KUBECONFIG: ${{ secrets.CI_KUBECONFIG }}
        run: |
          export KUBECONFIG=$RUNNER_TEMP/kubeconfig
          echo "$CI_KUBECONFIG" > "$KUBECONFIG"
          kubectl kustomize clusters/prod/shop > "$RUNNER_TEMP/rendered.yaml"
          # 1 only says that there are changes.
          kubectl tofu diff -f "$RUNNER_TEMP/rendered.yaml" --config ProviderConfig/read-only --fail-on-denial \
            -o markdown > "$RUNNER_TEMP/comment.md" || [ $? = 1 ]
          # kubectl exits with 1 too if the plugin is missing.
          test -s "$RUNNER_TEMP/comment.md"
      - name: Comment
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: |
          if [ -s "$RUNNER_TEMP/comment.md" ]; then
            gh pr comment "$PULL_REQUEST" --body-file "$RUNNER_TEMP/comment.md" --edit-last --create-if-none
          fi
