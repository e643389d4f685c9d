# Copy to .gitlab-ci.yml, and set SBX_REPOSITORY to your clone of sbx.
variables:
  SBX_REPOSITORY: https://git.example.com/tools/sbx.git
  GIT_DEPTH: "0"

workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

test:
  image: golang:1.26
  before_script:
    - git clone --depth 1 "$SBX_REPOSITORY" /tmp/sbx
    - make -C /tmp/sbx install
    - sbx doctor
  script:
    # The remote's URL holds the job's token, and git must be able to read it.
    - git remote set-url origin "$CI_PROJECT_URL"
    # A merge request's own .sbx.yaml can only tighten that of its base.
    - sbx step --base-policy --report sbx-report.json ci/test.sh
  artifacts:
    when: always
    paths: [sbx-report.json]
