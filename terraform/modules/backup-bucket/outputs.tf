output "arn" {
  description = "The bucket's ARN."
  value       = aws_s3_bucket.backups.arn
}
