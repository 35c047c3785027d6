# An AMI with the agent, containerd, Kubernetes, the images and the SSM agent.
#
#   make dist
#   packer init packaging/packer
#   packer build -var region=eu-west-1 -var spec=cluster.yaml packaging/packer

packer {
  required_plugins {
    amazon = {
      source  = "github.com/hashicorp/amazon"
      version = "~> 1.3"
    }
  }
}

variable "region" {
  type        = string
  description = "The Region to build in."
}

variable "spec" {
  type        = string
  description = "The spec whose versions, mirrors and node defaults are baked. By default, the agent's own pins."
  default     = ""
}

variable "os" {
  type        = string
  description = "The system to start from."
  default     = "ubuntu-24.04"

  validation {
    condition     = contains(["ubuntu-22.04", "ubuntu-24.04", "debian-12", "debian-13", "al2023"], var.os)
    error_message = "The os must be ubuntu-22.04, ubuntu-24.04, debian-12, debian-13 or al2023."
  }
}

variable "arch" {
  type        = string
  description = "The architecture."
  default     = "amd64"

  validation {
    condition     = contains(["amd64", "arm64"], var.arch)
    error_message = "The arch must be amd64 or arm64."
  }
}

variable "subnet_id" {
  type        = string
  description = "A subnet that reaches the internet. By default, one of the default VPC."
  default     = ""
}

variable "connect" {
  type        = string
  description = "How Packer reaches the builder: by its public_ip, by its private_ip, or through session_manager."
  default     = "public_ip"

  validation {
    condition     = contains(["public_ip", "private_ip", "session_manager"], var.connect)
    error_message = "The value of connect must be public_ip, private_ip or session_manager."
  }
}

variable "ssh_cidrs" {
  type        = list(string)
  description = "With connect = private_ip, the ranges that may reach the builder's SSH."
  default     = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"]
}

variable "instance_profile" {
  type        = string
  description = "An instance profile for the builder, such as to pull from ECR. With connect = session_manager it must allow Session Manager; without one, Packer makes one that does."
  default     = ""
}

variable "source_owner" {
  type        = string
  description = "The account that publishes the system's images. Only Debian needs it, in GovCloud and China."
  default     = ""
}

locals {
  partition = substr(var.region, 0, 3) == "cn-" ? "aws-cn" : substr(var.region, 0, 7) == "us-gov-" ? "aws-us-gov" : "aws"

  # A publisher has another account in each partition. Where that isn't known, only your own images match.
  canonical = { aws = "099720109477", aws-us-gov = "513442679011", aws-cn = "837727238323" }
  debian    = local.partition == "aws" ? "136693071363" : "self"
}

locals {
  ec2_arch = var.arch == "amd64" ? "x86_64" : "arm64"
  systems = {
    "ubuntu-22.04" = { owner = local.canonical[local.partition], user = "ubuntu", disk = "/dev/sda1", format = "deb", name = "ubuntu/images/hvm-ssd/ubuntu-jammy-22.04-*-server-*" }
    "ubuntu-24.04" = { owner = local.canonical[local.partition], user = "ubuntu", disk = "/dev/sda1", format = "deb", name = "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-*-server-*" }
    "debian-12"    = { owner = local.debian, user = "admin", disk = "/dev/xvda", format = "deb", name = "debian-12-${var.arch}-*" }
    "debian-13"    = { owner = local.debian, user = "admin", disk = "/dev/xvda", format = "deb", name = "debian-13-${var.arch}-*" }
    "al2023"       = { owner = "amazon", user = "ec2-user", disk = "/dev/xvda", format = "rpm", name = "al2023-ami-2023.*-kernel-6.1-*" }
  }
  system = local.systems[var.os]
  owner  = var.source_owner != "" ? var.source_owner : local.system.owner

  s3_host = "s3.${var.region}.amazonaws.com${local.partition == "aws-cn" ? ".cn" : ""}"
}

source "amazon-ebs" "node" {
  region        = var.region
  subnet_id     = var.subnet_id
  instance_type = var.arch == "amd64" ? "t3.medium" : "t4g.medium"
  ami_name      = "nodeboot-${var.os}-${var.arch}-${formatdate("YYYYMMDD-hhmmss", timestamp())}"

  # Keep a description. To the Terraform module, an image with such a name and no description is from
  # a release whose agent completes no launch hook.
  ami_description = "A nodeboot node on ${var.os}"

  # This makes instances require IMDSv2 by default. EC2 then also defaults their hop limit to 2, and an
  # AMI can't set one without the other. The agent keeps pods from IMDS whatever the hop limit.
  imds_support = "v2.0"

  source_ami_filter {
    owners      = [local.owner]
    most_recent = true
    filters = {
      name         = local.system.name
      architecture = local.ec2_arch
    }
  }

  # An instance's disk can be larger than its image's, never smaller.
  launch_block_device_mappings {
    device_name           = local.system.disk
    volume_size           = 10
    volume_type           = "gp3"
    delete_on_termination = true
  }

  metadata_options {
    http_endpoint = "enabled"
    http_tokens   = "required"
  }

  # Only the build uses SSH, and its key stays out of the image.
  ssh_username              = local.system.user
  temporary_key_pair_type   = "ed25519"
  ssh_clear_authorized_keys = true

  # Packer opens no port for Session Manager.
  ssh_interface                             = var.connect
  associate_public_ip_address               = var.connect == "public_ip" ? true : null
  temporary_security_group_source_public_ip = var.connect == "public_ip"
  temporary_security_group_source_cidrs     = var.connect == "private_ip" ? var.ssh_cidrs : null

  iam_instance_profile = var.instance_profile

  dynamic "temporary_iam_instance_profile_policy_document" {
    for_each = var.connect == "session_manager" && var.instance_profile == "" ? ["Session Manager"] : []

    content {
      Version = "2012-10-17"

      Statement {
        Effect   = "Allow"
        Action   = ["ssm:UpdateInstanceInformation", "ssmmessages:*", "ec2messages:*"]
        Resource = ["*"]
      }
    }
  }
}

build {
  sources = ["source.amazon-ebs.node"]

  provisioner "file" {
    source      = "${path.root}/../../dist/nodeboot_${var.arch}.${local.system.format}"
    destination = "/tmp/nodeboot.${local.system.format}"
  }

  provisioner "file" {
    source      = var.spec == "" ? "${path.root}/default-spec.yaml" : var.spec
    destination = "/tmp/nodeboot-spec.yaml"
  }

  provisioner "shell" {
    script           = "${path.root}/provision.sh"
    execute_command  = "sudo env {{ .Vars }} sh {{ .Path }}"
    environment_vars = ["REGION=${var.region}", "ARCH=${var.arch}", "S3_HOST=${local.s3_host}"]
  }
}
