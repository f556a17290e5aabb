self-hosted-runner:
  labels: [npu1, npu4]
