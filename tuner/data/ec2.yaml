# EC2 instance types and their Linux on-demand prices.
#
# Sizes are from AWS's Karpenter provider (github.com/aws/karpenter-provider-aws, 2026-08-21), and
# baselines from the EC2 User Guide (2023-01-19). Each size is [vCPUs, GiB], followed for a
# burstable one by the percentage of each vCPU that it may use without spending credits.
# `surplus` is AWS's list price, in every region, for a vCPU-hour above that in unlimited mode.
families:
  t2:
    arch: amd64
    surplus: 0.05
    sizes:
      nano: [1, 0.5, 5]
      micro: [1, 1, 10]
      small: [1, 2, 20]
      medium: [2, 4, 20]
      large: [2, 8, 30]
      xlarge: [4, 16, 22.5]
      2xlarge: [8, 32, 17]
  t3:
    arch: amd64
    surplus: 0.05
    sizes:
      nano: [2, 0.5, 5]
      micro: [2, 1, 10]
      small: [2, 2, 20]
      medium: [2, 4, 20]
      large: [2, 8, 30]
      xlarge: [4, 16, 40]
      2xlarge: [8, 32, 40]
  t3a:
    arch: amd64
    surplus: 0.05
    sizes:
      nano: [2, 0.5, 5]
      micro: [2, 1, 10]
      small: [2, 2, 20]
      medium: [2, 4, 20]
      large: [2, 8, 30]
      xlarge: [4, 16, 40]
      2xlarge: [8, 32, 40]
  t4g:
    arch: arm64
    surplus: 0.04
    sizes:
      nano: [2, 0.5, 5]
      micro: [2, 1, 10]
      small: [2, 2, 20]
      medium: [2, 4, 20]
      large: [2, 8, 30]
      xlarge: [4, 16, 40]
      2xlarge: [8, 32, 40]
  m4:
    arch: amd64
    sizes:
      large: [2, 8]
      xlarge: [4, 16]
      2xlarge: [8, 32]
      4xlarge: [16, 64]
  m5:
    arch: amd64
    sizes:
      large: [2, 8]
      xlarge: [4, 16]
      2xlarge: [8, 32]
      4xlarge: [16, 64]
  m6i:
    arch: amd64
    sizes:
      large: [2, 8]
      xlarge: [4, 16]
      2xlarge: [8, 32]
      4xlarge: [16, 64]
  m7g:
    arch: arm64
    sizes:
      medium: [1, 4]
      large: [2, 8]
      xlarge: [4, 16]
      2xlarge: [8, 32]
      4xlarge: [16, 64]
  c4:
    arch: amd64
    sizes:
      large: [2, 3.75]
      xlarge: [4, 7.5]
      2xlarge: [8, 15]
      4xlarge: [16, 30]
  c5:
    arch: amd64
    sizes:
      large: [2, 4]
      xlarge: [4, 8]
      2xlarge: [8, 16]
      4xlarge: [16, 32]
  c6i:
    arch: amd64
    sizes:
      large: [2, 4]
      xlarge: [4, 8]
      2xlarge: [8, 16]
      4xlarge: [16, 32]
  c7g:
    arch: arm64
    sizes:
      medium: [1, 2]
      large: [2, 4]
      xlarge: [4, 8]
      2xlarge: [8, 16]
      4xlarge: [16, 32]
  r6i:
    arch: amd64
    sizes:
      large: [2, 16]
      xlarge: [4, 32]
      2xlarge: [8, 64]
      4xlarge: [16, 128]

# US dollars an hour. A type that a region's lists leave out has no known price there.
prices:
  - region: us-east-1
    date: "2026-07-20"
    source: AWS's Karpenter provider (github.com/aws/karpenter-provider-aws)
    hourly:
      t2: {nano: 0.0058, micro: 0.0116, small: 0.023, medium: 0.0464, large: 0.0928, xlarge: 0.1856, 2xlarge: 0.3712}
      t3: {nano: 0.0052, micro: 0.0104, small: 0.0208, medium: 0.0416, large: 0.0832, xlarge: 0.1664, 2xlarge: 0.3328}
      t3a: {nano: 0.0047, micro: 0.0094, small: 0.0188, medium: 0.0376, large: 0.0752, xlarge: 0.1504, 2xlarge: 0.3008}
      t4g: {nano: 0.0042, micro: 0.0084, small: 0.0168, medium: 0.0336, large: 0.0672, xlarge: 0.1344, 2xlarge: 0.2688}
      m4: {large: 0.1, xlarge: 0.2, 2xlarge: 0.4, 4xlarge: 0.8}
      m5: {large: 0.096, xlarge: 0.192, 2xlarge: 0.384, 4xlarge: 0.768}
      m6i: {large: 0.096, xlarge: 0.192, 2xlarge: 0.384, 4xlarge: 0.768}
      m7g: {medium: 0.0408, large: 0.0816, xlarge: 0.1632, 2xlarge: 0.3264, 4xlarge: 0.6528}
      c4: {large: 0.1, xlarge: 0.199, 2xlarge: 0.398, 4xlarge: 0.796}
      c5: {large: 0.085, xlarge: 0.17, 2xlarge: 0.34, 4xlarge: 0.68}
      c6i: {large: 0.085, xlarge: 0.17, 2xlarge: 0.34, 4xlarge: 0.68}
      c7g: {medium: 0.0363, large: 0.0725, xlarge: 0.145, 2xlarge: 0.29, 4xlarge: 0.58}
      r6i: {large: 0.126, xlarge: 0.252, 2xlarge: 0.504, 4xlarge: 1.008}
  - region: us-east-2
    date: "2023-08-06"
    source: Apache Libcloud (github.com/apache/libcloud)
    hourly:
      t2: {nano: 0.0058, micro: 0.0116, small: 0.023, medium: 0.0464, large: 0.0928, xlarge: 0.1856, 2xlarge: 0.3712}
      t3: {large: 0.0832, 2xlarge: 0.3328}
      t3a: {nano: 0.0047, micro: 0.0094, small: 0.0188, medium: 0.0376, large: 0.0752, xlarge: 0.1504, 2xlarge: 0.3008}
      t4g: {nano: 0.0042, micro: 0.0084, small: 0.0168, medium: 0.0336, large: 0.0672, xlarge: 0.1344, 2xlarge: 0.2688}
      m4: {xlarge: 0.2}
      m6i: {2xlarge: 0.384, 4xlarge: 0.768}
      m7g: {medium: 0.0408, large: 0.0816, xlarge: 0.1632, 2xlarge: 0.3264, 4xlarge: 0.6528}
      c4: {xlarge: 0.199, 2xlarge: 0.398, 4xlarge: 0.796}
      c5: {xlarge: 0.17}
      c6i: {large: 0.085, xlarge: 0.17, 4xlarge: 0.68}
      c7g: {medium: 0.0361, large: 0.0723, xlarge: 0.1445, 2xlarge: 0.289, 4xlarge: 0.5781}
      r6i: {2xlarge: 0.504}
  - region: us-east-2
    date: "2020-12"
    source: Austin Tolani's study of Apache HTTP Server and MongoDB on EC2 instances
    hourly:
      m4: {large: 0.1}
      c4: {large: 0.1}
