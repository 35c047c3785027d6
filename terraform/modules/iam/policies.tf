# The policies of control planes and workers. secrets.tf adds the rights to the spec's secrets.

locals {
  partition = data.aws_partition.current.partition
  region    = split(".", data.aws_region.current.endpoint)[1] # providers 5 and 6 share no other attribute that names it
  here      = "${local.region}:${data.aws_caller_identity.current.account_id}"

  parameters = "arn:${local.partition}:ssm:${local.here}:parameter"
  own        = "${local.parameters}${var.prefix}"

  read_parameter = ["ssm:GetParameter", "ssm:GetParameters", "ssm:GetParameterHistory"]

  # SSM calls KMS for the caller, and names the parameter. The key's policy has these conditions too.
  through_ssm      = { "kms:ViaService" = "ssm.${local.region}.*" }
  for_join_data    = merge(local.through_ssm, { "kms:EncryptionContext:PARAMETER_ARN" = ["${local.own}/join/*"] })
  for_join_secrets = merge(local.through_ssm, { "kms:EncryptionContext:PARAMETER_ARN" = ["${local.own}/join/*", "${local.own}/private/*"] })

  ecr_caches = [
    for found in flatten([for prefix in var.image_prefixes : regexall("^(?P<account>[0-9]{12})\\.dkr[.-]ecr(?:-fips)?\\.(?P<region>[a-z0-9-]+)\\.[a-z.]+(?P<path>/.+|)$", prefix)]) :
    "arn:${local.partition}:ecr:${found.region}:${found.account}:repository${found.path}/*"
  ]

  # A first pull makes the image's repository, and fetches the image into it.
  pull_through = length(local.ecr_caches) == 0 ? [] : [{
    Sid      = "PullThroughECR"
    Effect   = "Allow"
    Action   = ["ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:BatchImportUpstreamImage", "ecr:CreateRepository", "ecr:GetDownloadUrlForLayer"]
    Resource = local.ecr_caches
  }]

  every_node = concat(local.pull_through, [
    {
      Sid      = "ReadSpecAndJoinData"
      Effect   = "Allow"
      Action   = ["ssm:GetParameters"]
      Resource = [for name in ["spec", "spec-parts/*", "id", "infrastructure", "join/*", "state/*/cluster"] : "${local.own}/${name}"]
    },
    {
      # These actions can't be limited to a resource.
      Sid      = "Describe"
      Effect   = "Allow"
      Action   = ["ec2:DescribeInstances", "ec2:DescribeTags", "ec2:DescribeVolumes", "autoscaling:DescribeAutoScalingInstances", "autoscaling:DescribeLifecycleHooks"]
      Resource = ["*"]
    },
    {
      # Other tags decide a node's role and name, so no node may write them.
      Sid      = "ReportOwnStatus"
      Effect   = "Allow"
      Action   = ["ec2:CreateTags"]
      Resource = ["arn:${local.partition}:ec2:${local.here}:instance/*"]
      Condition = {
        "ForAllValues:StringEquals" = { "aws:TagKeys" = ["nodeboot:status"] }
        StringLike                  = { "aws:userid" = "*:$${ec2:InstanceID}" }
      }
    },
    {
      Sid       = "CompleteLifecycleHook"
      Effect    = "Allow"
      Action    = ["autoscaling:CompleteLifecycleAction", "autoscaling:RecordLifecycleActionHeartbeat"]
      Resource  = ["arn:${local.partition}:autoscaling:${local.here}:autoScalingGroup:*:autoScalingGroupName/*"]
      Condition = { StringEquals = { "autoscaling:ResourceTag/nodeboot:cluster" = var.cluster } }
    },
    {
      # AmazonSSMManagedInstanceCore would also let the node read every parameter in the account.
      Sid    = "SessionManagerAndRunCommand"
      Effect = "Allow"
      Action = [
        "ssm:UpdateInstanceInformation",
        "ssmmessages:CreateControlChannel", "ssmmessages:CreateDataChannel", "ssmmessages:OpenControlChannel", "ssmmessages:OpenDataChannel",
        "ec2messages:AcknowledgeMessage", "ec2messages:DeleteMessage", "ec2messages:FailMessage",
        "ec2messages:GetEndpoint", "ec2messages:GetMessages", "ec2messages:SendReply",
      ]
      Resource = ["*"]
    },
    {
      Sid      = "LogInToECR"
      Effect   = "Allow"
      Action   = ["ecr:GetAuthorizationToken"]
      Resource = ["*"]
    },
    {
      Sid      = "PullFromECR"
      Effect   = "Allow"
      Action   = ["ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"]
      Resource = var.ecr_repositories != null ? var.ecr_repositories : ["arn:${local.partition}:ecr:${local.here}:repository/*"]
    },
  ])

  worker = [
    {
      Sid       = "ReadJoinDataUnderKey"
      Effect    = "Allow"
      Action    = ["kms:Decrypt"]
      Resource  = ["*"]
      Condition = { StringLike = local.for_join_data }
    },
    {
      # The denials hold even if somebody attaches a broader policy.
      Sid      = "NeverReadControlPlaneSecrets"
      Effect   = "Deny"
      Action   = local.read_parameter
      Resource = ["${local.own}/private/*"]
    },
    {
      # Listing a path returns the parameters below it, even those that are denied by name.
      Sid      = "NeverListParameters"
      Effect   = "Deny"
      Action   = ["ssm:GetParametersByPath"]
      Resource = ["*"]
    },
  ]

  control_plane = [
    {
      Sid      = "KeepClusterState"
      Effect   = "Allow"
      Action   = ["ssm:GetParameters", "ssm:PutParameter"]
      Resource = [for name in ["state/*", "join/*", "private/*"] : "${local.own}/${name}"]
    },
    {
      # SSM needs GenerateDataKey where the account's default tier is the advanced one.
      Sid       = "KeepJoinSecretsUnderKey"
      Effect    = "Allow"
      Action    = ["kms:Decrypt", "kms:Encrypt", "kms:GenerateDataKey"]
      Resource  = ["*"]
      Condition = { StringLike = local.for_join_secrets }
    },
    {
      Sid      = "ListClusterState"
      Effect   = "Allow"
      Action   = ["ssm:GetParametersByPath"]
      Resource = ["${local.own}/state", "${local.own}/state/*"]
    },
    {
      # The election is safe only while these are written once.
      Sid       = "NeverOverwriteClaims"
      Effect    = "Deny"
      Action    = ["ssm:PutParameter"]
      Resource  = [for name in ["init/*", "cluster", "restore/*"] : "${local.own}/state/*/${name}"]
      Condition = { StringEquals = { "ssm:Overwrite" = "true" } }
    },
  ]

  bucket  = "arn:${local.partition}:s3:::${coalesce(var.backup.bucket, local.made_bucket, "-")}"
  objects = "${local.bucket}/${coalesce(var.backup.prefix, var.cluster)}/*"

  keep_backups = [
    {
      Sid      = "KeepBackups"
      Effect   = "Allow"
      Action   = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
      Resource = [local.objects]
    },
    {
      Sid      = "ListBackups"
      Effect   = "Allow"
      Action   = ["s3:ListBucket", "s3:GetEncryptionConfiguration"]
      Resource = [local.bucket]
    },
    {
      # The key may be the cluster's, the bucket's or backup.kmsKey. The context is the bucket
      # if it has a bucket key, else the object.
      Sid      = "EncryptBackups"
      Effect   = "Allow"
      Action   = ["kms:Decrypt", "kms:GenerateDataKey"]
      Resource = ["*"]
      Condition = {
        StringLike = { "kms:ViaService" = "s3.*", "kms:EncryptionContext:aws:s3:arn" = [local.bucket, local.objects] }
      }
    },
  ]
  backups = [for statement in local.keep_backups : statement if var.backup.enabled]

  statements = {
    control-plane = concat(local.every_node, local.control_plane, local.backups, local.publish_keys)
    worker        = concat(local.every_node, local.worker, local.never_publish_keys)
  }

  # A policy for each of secrets.tf's sets. A managed one holds nothing else.
  documents = {
    for key, set in local.secret_sets : key => jsonencode({
      Version = "2012-10-17"
      # IAM refuses a statement with no resource.
      Statement = [
        for s in concat([for s in local.statements[set.kind] : s if !contains(keys(local.managed_secrets), key)], local.secret_statements[key]) :
        s if length(s.Resource) > 0
      ]
    })
  }
}
