//! Writes one object, a part at a time. It blocks, and has a runtime of its own so that signing and
//! encryption are done on the caller's thread.

use std::io::{self, Write};
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::runtime::{Builder, Runtime};

use super::feed::Draft;
use crate::model::Cloud;

/// Some stores need every part but the last to be of one size. S3 takes 10,000 of them.
const PART_BYTES: usize = 8 << 20;

/// How the three stores say that the keys are wrong, or that the bucket is not there.
const HOPELESS: [&str; 9] = [
    "401 Unauthorized",
    "AuthenticationFailed",
    "ContainerNotFound",
    "ExpiredToken",
    "InvalidAccessKeyId",
    "InvalidToken",
    "NoSuchBucket",
    "SignatureDoesNotMatch",
    "invalid_grant",
];

pub struct Upload {
    store: Box<dyn ObjectStore>,
    key: Path,
    part: Vec<u8>,
    /// Once there is more than one part.
    begun: Option<Box<dyn MultipartUpload>>,
    runtime: Runtime,
}

impl Upload {
    pub fn open(cloud: Cloud, bucket: &str, key: &str) -> io::Result<Upload> {
        // Enough for a hiccup. The service waits out anything longer.
        let retry = RetryConfig {
            max_retries: 3,
            retry_timeout: Duration::from_mins(1),
            ..RetryConfig::default()
        };
        // Plain HTTP is used only if the operator's endpoint says so.
        let store: object_store::Result<Box<dyn ObjectStore>> = match cloud {
            Cloud::Amazon => {
                let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
                let store = builder.with_allow_http(true).with_retry(retry).build();
                store.map(|store| Box::new(store) as _)
            }
            Cloud::Google => {
                let builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket);
                let store = builder.with_retry(retry).build();
                store.map(|store| Box::new(store) as _)
            }
            Cloud::Azure => {
                let builder = MicrosoftAzureBuilder::from_env().with_container_name(bucket);
                let store = builder.with_allow_http(true).with_retry(retry).build();
                store.map(|store| Box::new(store) as _)
            }
        };
        Ok(Upload {
            store: store.map_err(told)?,
            key: Path::parse(key).map_err(io::Error::other)?,
            part: Vec::new(),
            begun: None,
            runtime: Builder::new_current_thread().enable_all().build()?,
        })
    }

    fn send_part(&mut self) -> io::Result<()> {
        let part = std::mem::take(&mut self.part);
        let sent = self.runtime.block_on(async {
            if self.begun.is_none() {
                self.begun = Some(self.store.put_multipart(&self.key).await?);
            }
            let upload = self.begun.as_mut().expect("it has begun");
            upload.put_part(part.into()).await
        });
        sent.map_err(told)
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.part.len() == PART_BYTES && !bytes.is_empty() {
            self.send_part()?;
            self.part.reserve_exact(PART_BYTES);
        }
        let taken = bytes.len().min(PART_BYTES - self.part.len());
        self.part.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Draft for Upload {
    /// By a read, which leaves nothing behind. Keys that may only write are denied that, and an
    /// outage may be over by the end of the crawl, so neither is an error.
    fn rehearse(&self) -> io::Result<()> {
        let read = self.store.get_range(&self.key, 0..1);
        let patient = async { tokio::time::timeout(Duration::from_secs(5), read).await };
        match self
            .runtime
            .block_on(patient)
            .map(|read| read.map_err(told))
        {
            Ok(Err(cause)) if HOPELESS.iter().any(|it| cause.to_string().contains(it)) => {
                Err(cause)
            }
            _ => Ok(()),
        }
    }

    fn publish(&mut self) -> io::Result<()> {
        if self.begun.is_none() {
            let whole = std::mem::take(&mut self.part).into();
            let put = self.runtime.block_on(self.store.put(&self.key, whole));
            return put.map(drop).map_err(told);
        }
        self.send_part()?;
        let upload = self.begun.as_mut().expect("it has begun");
        self.runtime.block_on(upload.complete()).map_err(told)?;
        self.begun = None;
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(upload) = &mut self.begun {
            let _ = self.runtime.block_on(upload.abort());
        }
    }
}

fn told(error: object_store::Error) -> io::Error {
    let mut text = error.to_string();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |one| one.source());
    let root = causes.last().map(ToString::to_string);
    if let Some(root) = root.filter(|root| !text.contains(root)) {
        text += &format!(": {root}");
    }
    // The library has kinds for these, but does not give them to an upload in parts.
    let kind = match ["401 Unauthorized", "403 Forbidden"]
        .iter()
        .any(|it| text.contains(it))
    {
        true => io::ErrorKind::PermissionDenied,
        false => io::ErrorKind::Other,
    };
    io::Error::new(kind, without_secrets(&text))
}

/// A URL's query may be a signature, and a store's XML may quote the request's token.
fn without_secrets(error: &str) -> String {
    let (before, xml) = error.split_once('<').unwrap_or((error, ""));
    let code = (xml.split_once("Code>")).and_then(|(_, rest)| rest.split('<').next());
    let words = (before.split_whitespace()).filter_map(|word| word.split('?').next());
    words.chain(code).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_error_keeps_its_code_and_loses_its_secrets() {
        let error = "PUT https://a.test/b?sig=abc gave 403: <?xml?>\n<Error><Code>Denied</Code>\
                     <CanonicalRequest>x-amz-security-token:abc</CanonicalRequest></Error>";
        let shown = super::without_secrets(error);
        assert_eq!(shown, "PUT https://a.test/b gave 403: Denied");
    }
}
