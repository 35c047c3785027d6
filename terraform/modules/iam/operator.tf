# The policy for people and pipelines that run agent diff, publish, spec, fleet and rollout.
# The module attaches it to nobody.

locals {
  published = [for name in ["spec", "spec-parts/*", "id"] : "${local.own}/${name}"]
  request   = "${local.own}/state/*/request"

  operator_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      {
        # The join token is join/ID itself. An ID has no slash, so neither pattern matches it.
        Sid    = "ReadSpecAndRollouts"
        Effect = "Allow"
        Action = ["ssm:GetParameters"]
        Resource = concat(local.published, [local.request], [
          for name in ["infrastructure", "state/*/cluster", "state/*/health", "join/*/rollout", "join/*/spec-*"] : "${local.own}/${name}"
        ])
      },
      {
        Sid      = "PublishAndRequest"
        Effect   = "Allow"
        Action   = ["ssm:PutParameter"]
        Resource = concat(local.published, [local.request])
      },
      {
        # Publish looks here for an ID that was deleted. No secret lies below this path.
        Sid      = "FindLostID"
        Effect   = "Allow"
        Action   = ["ssm:GetParametersByPath"]
        Resource = ["${local.own}/state"]
      },
      {
        # These actions can't be limited to a resource.
        Sid      = "Describe"
        Effect   = "Allow"
        Action   = ["ec2:DescribeInstances", "ec2:DescribeTags"]
        Resource = ["*"]
      },
    ]
  })
}
