package cluster_test

import (
	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/service/object"
)

const sdkClient = `
import os, boto3, botocore
from boto3.s3.transfer import TransferConfig
s3, bucket = boto3.client("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"]), os.environ["DW_JOB_BUCKET"]
s3.upload_file("object", bucket, "sdk/large", Config=TransferConfig(multipart_threshold=5 << 20, multipart_chunksize=5 << 20))
s3.put_object(Bucket=bucket, Key="sdk/small", Body=b"small")
s3.create_multipart_upload(Bucket=bucket, Key="abandoned")
s3.download_file(bucket, "rclone/large", "object.sdk")
print(s3.head_object(Bucket=bucket, Key="sdk/large")["ETag"][-3:-1], *(o["Key"] for o in s3.list_objects_v2(Bucket=bucket)["Contents"]))
try:
    s3.create_bucket(Bucket="second")
except botocore.exceptions.ClientError:
    print("one bucket")
`

func objectClients(c cluster) {
	need.Program(c.t, "versitygw", "versitygw")
	j := c.job("alice", "c1 c2", "#DW jobdw capacity=512MiB access_mode=object", "#DW stage_out type=directory source=$B destination=$C/bucket")
	j.begin()
	const rclone = "rclone --config= --s3-provider=Other --s3-endpoint=$AWS_ENDPOINT_URL --s3-no-check-bucket --retries=1 --low-level-retries=1 "
	j.inJob("c1", "head -c 12M /dev/urandom >object; "+rclone+"--s3-env-auth --s3-upload-cutoff=5M copyto object :s3:buffer/rclone/large")
	c.WriteFile("alice", "ctl", "client.py", sdkClient)
	c.equal(j.inJob("c2", "/usr/bin/python3 client.py"), "-3 rclone/large sdk/large sdk/small\none bucket")
	c.StopDaemon("c2", "dacd", "KILL")
	c.StartDaemon("c2", "dacd")
	c.equal(j.inJob("c2", rclone+"--s3-env-auth cat :s3:buffer/sdk/large | cmp - object; cmp object object.sdk; "+rclone+"--s3-env-auth lsf :s3:buffer/sdk"), "large\nsmall")

	stranger := "AWS_ENDPOINT_URL=http://" + object.GatewayAddress(j.token) + "; " + rclone
	c.refused("bob", "c1", stranger+"lsf :s3:buffer", "AccessDenied")
	c.refused("bob", "c1", stranger+"--s3-access-key-id=job --s3-secret-access-key=guess lsf :s3:buffer", "SignatureDoesNotMatch")
	c.refused("bob", "c1", "cat /mnt/dac/"+j.token+"_job_credentials", "Permission denied")
	c.equal(c.Run("root", "c1", "ps -o user= -C versitygw | sort -u"), "alice")
	j.end()
	c.equal(c.Run("alice", "ctl", "cmp object bucket/sdk/large; ls -A bucket"), "rclone\nsdk")
}
