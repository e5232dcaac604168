# Opens a pull request with the week's advice. Copy it to .github/workflows/ of the repository that
# the cluster is run from. The runner needs cgsight, kubectl and helm, and must reach Prometheus.
name: Right-size
on:
  schedule:
    - cron: "0 6 * * 1"
  workflow_dispatch:
permissions:
  contents: write
  pull-requests: write
jobs:
  right-size:
    runs-on: self-hosted
    env:
      BRANCH: right-size
      CGSIGHT_PROMETHEUS: ${{ vars.PROMETHEUS_URL }}
      CGSIGHT_PROMETHEUS_TOKEN: ${{ secrets.PROMETHEUS_TOKEN }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - name: Write the advice
        # Status 1 means that something was left out, which the text says.
        run: cgsight recommend --max-cut 30% --write . -o markdown > "$RUNNER_TEMP/body.md" || [ $? -eq 1 ]
      - name: Open or update the pull request
        run: |
          git diff --quiet && exit
          git switch -C "$BRANCH"
          git -c user.name=cgsight -c user.email=cgsight@example.invalid commit -am "Right-size requests and limits"
          git push --force origin "$BRANCH"
          if [ -n "$(gh pr list --head "$BRANCH" --json number --jq '.[].number')" ]; then
            gh pr edit "$BRANCH" --body-file "$RUNNER_TEMP/body.md"
          else
            gh pr create --head "$BRANCH" --title "Right-size requests and limits" --body-file "$RUNNER_TEMP/body.md"
          fi
