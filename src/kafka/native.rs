//! The librdkafka calls that the rdkafka crate does not offer, behind safe types. This is terrace's only unsafe code.
//! The batch calls pay for it: a call for each message costs more than all of terrace's own work on a log.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::bindings as sys;
use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::{BaseProducer, Producer as _};

use super::client::Observer;

type Consumer = Arc<BaseConsumer<Observer>>;
type Producer = Arc<BaseProducer<Observer>>;

/// # Safety
/// `data` is null, or points to `count` items that outlive `'a`.
unsafe fn slice<'a, T>(data: *const T, count: usize) -> Option<&'a [T]> {
    // SAFETY: as the caller promised.
    (!data.is_null()).then(|| unsafe { std::slice::from_raw_parts(data, count) })
}

/// A record, the end of a partition, or an error. It keeps its consumer alive.
pub struct Message {
    native: NonNull<sys::rd_kafka_message_t>,
    _consumer: Consumer,
}

impl Message {
    fn fields(&self) -> &sys::rd_kafka_message_t {
        // SAFETY: the message is ours until it is dropped, and librdkafka does not change it.
        unsafe { self.native.as_ref() }
    }

    pub fn code(&self) -> Code {
        self.fields().err.into()
    }

    pub fn offset(&self) -> i64 {
        self.fields().offset
    }

    pub fn key(&self) -> Option<&[u8]> {
        // SAFETY: the key lives as long as the message.
        unsafe { slice(self.fields().key.cast(), self.fields().key_len) }
    }

    pub fn value(&self) -> Option<&[u8]> {
        // SAFETY: the payload lives as long as the message.
        unsafe { slice(self.fields().payload.cast(), self.fields().len) }
    }

    pub fn timestamp(&self) -> Option<i64> {
        // SAFETY: the message is live, and the timestamp's type is optional.
        Some(unsafe { sys::rd_kafka_message_timestamp(self.native.as_ptr(), ptr::null_mut()) }).filter(|time| *time > 0)
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: destroyed once, before its consumer.
        unsafe { sys::rd_kafka_message_destroy(self.native.as_ptr()) }
    }
}

/// One partition's fetched messages. It stays on its thread: batch reads must not race with a seek or an assignment.
pub struct Queue {
    native: NonNull<sys::rd_kafka_queue_t>,
    topic: CString,
    partition: i32,
    consumer: Consumer,
}

impl Queue {
    pub const BATCH: usize = 256;

    pub fn new(consumer: &Consumer, topic: &str, partition: i32) -> Option<Self> {
        let topic = CString::new(topic).ok()?;
        // SAFETY: the client is live and the name is a C string.
        let native =
            unsafe { sys::rd_kafka_queue_get_partition(consumer.client().native_ptr(), topic.as_ptr(), partition) };
        Some(Self { native: NonNull::new(native)?, topic, partition, consumer: consumer.clone() })
    }

    /// Takes what is there, up to a batch, without waiting.
    pub fn take(&self, into: &mut Vec<Message>) {
        let mut taken = [ptr::null_mut(); Self::BATCH];
        // SAFETY: the queue is live and the array has room for a batch.
        let count =
            unsafe { sys::rd_kafka_consume_batch_queue(self.native.as_ptr(), 0, taken.as_mut_ptr(), Self::BATCH) };
        let taken = taken[..usize::try_from(count).unwrap_or(0)].iter().filter_map(|&native| NonNull::new(native));
        into.extend(taken.map(|native| Message { native, _consumer: self.consumer.clone() }));
    }

    /// The partition's end as of the last fetch. Asks no broker.
    pub fn last_known_end(&self) -> Option<i64> {
        let (mut start, mut end) = (-1, -1);
        let client = self.consumer.client().native_ptr();
        // SAFETY: the client is live, the name is a C string, and both results have a place.
        unsafe {
            sys::rd_kafka_get_watermark_offsets(client, self.topic.as_ptr(), self.partition, &mut start, &mut end)
        };
        (end >= 0).then_some(end)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: our reference is given up once, before the consumer.
        unsafe { sys::rd_kafka_queue_destroy(self.native.as_ptr()) }
    }
}

/// A producer's handle on a topic.
pub struct Topic {
    native: NonNull<sys::rd_kafka_topic_t>,
    producer: Producer,
}

/// Keys and values for one partition.
#[derive(Default)]
pub struct Batch<'a> {
    messages: Vec<sys::rd_kafka_message_t>,
    queued: usize,
    borrowed: std::marker::PhantomData<&'a [u8]>,
}

impl<'a> Batch<'a> {
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    #[inline]
    pub fn push(&mut self, key: &'a [u8], value: Option<&'a [u8]>) {
        self.messages.push(sys::rd_kafka_message_t {
            err: sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR,
            rkt: ptr::null_mut(),
            partition: 0,
            payload: value.map_or(ptr::null_mut(), |value| value.as_ptr().cast_mut().cast()),
            len: value.map_or(0, <[u8]>::len),
            key: key.as_ptr().cast_mut().cast(),
            key_len: key.len(),
            offset: 0,
            _private: ptr::null_mut(),
        });
    }
}

impl Topic {
    pub fn new(producer: &Producer, name: &str) -> Option<Self> {
        let name = CString::new(name).ok()?;
        // SAFETY: the client is live, the name is a C string, and a null configuration means the default.
        let native = unsafe { sys::rd_kafka_topic_new(producer.client().native_ptr(), name.as_ptr(), ptr::null_mut()) };
        Some(Self { native: NonNull::new(native)?, producer: producer.clone() })
    }

    /// Queues copies of the batch in order. After `QueueFull`, and only then, another call goes on with the rest.
    pub fn produce(&self, partition: i32, batch: &mut Batch) -> Result<(), Code> {
        let rest = &mut batch.messages[batch.queued..];
        let count = i32::try_from(rest.len()).map_err(|_| Code::InvalidArgument)?;
        // SAFETY: keys and values outlive the batch, and with F_COPY they are only read, and only during the call.
        let queued = unsafe {
            sys::rd_kafka_produce_batch(
                self.native.as_ptr(),
                partition,
                sys::RD_KAFKA_MSG_F_COPY,
                rest.as_mut_ptr(),
                count,
            )
        };
        batch.queued += queued as usize;
        if queued == count {
            return Ok(());
        }
        Err(rest
            .iter()
            .map(|message| Code::from(message.err))
            .find(|code| *code != Code::NoError)
            .unwrap_or(Code::Fail))
    }

    /// Queues a copy of one record with a header, which a batch cannot carry. The crate's own call would search for
    /// the topic by its name each time.
    pub fn produce_with_header(
        &self,
        partition: i32,
        [key, value]: [&[u8]; 2],
        header: (&CStr, &[u8]),
    ) -> Result<(), Code> {
        use sys::rd_kafka_vtype_t::*;
        use sys::rd_kafka_vu_s__bindgen_ty_1 as Value;
        let bytes = |bytes: &[u8]| Value {
            mem: sys::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 {
                ptr: bytes.as_ptr().cast_mut().cast(),
                size: bytes.len(),
            },
        };
        let (name, val, size) = (header.0.as_ptr(), header.1.as_ptr().cast(), header.1.len() as isize);
        let fields = [
            (RD_KAFKA_VTYPE_RKT, Value { rkt: self.native.as_ptr() }),
            (RD_KAFKA_VTYPE_PARTITION, Value { i32_: partition }),
            (RD_KAFKA_VTYPE_MSGFLAGS, Value { i: sys::RD_KAFKA_MSG_F_COPY }),
            (RD_KAFKA_VTYPE_KEY, bytes(key)),
            (RD_KAFKA_VTYPE_VALUE, bytes(value)),
            (
                RD_KAFKA_VTYPE_HEADER,
                Value { header: sys::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_2 { name, val, size } },
            ),
        ]
        .map(|(vtype, u)| sys::rd_kafka_vu_t { vtype, u });
        // SAFETY: each field holds the member that its type names, and all are copied during the call. An error is
        // ours, and is destroyed once.
        unsafe {
            let error = sys::rd_kafka_produceva(self.producer.client().native_ptr(), fields.as_ptr(), fields.len());
            if error.is_null() {
                return Ok(());
            }
            let code = sys::rd_kafka_error_code(error).into();
            sys::rd_kafka_error_destroy(error);
            Err(code)
        }
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        // SAFETY: our reference is given up once, before the producer.
        unsafe { sys::rd_kafka_topic_destroy(self.native.as_ptr()) }
    }
}

/// Sends what lingers, and says whether all is acknowledged within `wait`. The crate's own flush waits in steps of 100 ms.
pub fn flush(producer: &Producer, wait: Duration) -> bool {
    // SAFETY: the client is live.
    Code::from(unsafe { sys::rd_kafka_flush(producer.client().native_ptr(), wait.as_millis() as i32) }) == Code::NoError
}

/// Replaces each time in the list by its offset, with one request to each leader. The crate lets only consumers ask.
pub fn find_offsets(client: &Client<Observer>, list: &mut TopicPartitionList, wait: Duration) -> Result<(), Code> {
    // SAFETY: the client and the list are live, and the list is changed only during the call.
    match unsafe { sys::rd_kafka_offsets_for_times(client.native_ptr(), list.ptr(), wait.as_millis() as i32) }.into() {
        Code::NoError => Ok(()),
        code => Err(code),
    }
}

pub struct Description {
    pub id: String,
    pub partitions: usize,
    /// Of its first partition.
    pub replicas: usize,
    /// What this user may do with it, such as `READ`.
    pub rights: Vec<String>,
}

pub type Described = Result<Description, Code>;

/// Answers in the order asked.
pub fn describe(client: &Client<Observer>, names: &[&str], wait: Duration) -> Result<Vec<Described>, Code> {
    let names: Vec<CString> =
        names.iter().map(|&name| CString::new(name)).collect::<Result<_, _>>().map_err(|_| Code::InvalidTopic)?;
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    // SAFETY: the request copies its arguments. All that is read from the event is copied before the event is
    // destroyed, and everything made here is destroyed once.
    unsafe {
        let client = client.native_ptr();
        let queue = sys::rd_kafka_queue_new(client);
        let topics = sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let options =
            sys::rd_kafka_AdminOptions_new(client, sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        let mut complaint = [0; 256];
        sys::rd_kafka_AdminOptions_set_request_timeout(
            options,
            wait.as_millis() as i32,
            complaint.as_mut_ptr(),
            complaint.len(),
        );
        // Only another kind of request would be refused this option.
        sys::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
        sys::rd_kafka_DescribeTopics(client, topics, options, queue);
        let event = sys::rd_kafka_queue_poll(queue, 2 * wait.as_millis() as i32);
        let code = if event.is_null() { Code::OperationTimedOut } else { sys::rd_kafka_event_error(event).into() };
        let described = if code == Code::NoError {
            let mut count = 0;
            let all = sys::rd_kafka_DescribeTopics_result_topics(
                sys::rd_kafka_event_DescribeTopics_result(event),
                &mut count,
            );
            let all = slice(all, count).unwrap_or_default();
            let one = |name: &CString| {
                let is_named =
                    |&&topic: &&_| CStr::from_ptr(sys::rd_kafka_TopicDescription_name(topic)) == name.as_c_str();
                let topic = *all.iter().find(is_named).ok_or(Code::Fail)?;
                match Code::from(sys::rd_kafka_error_code(sys::rd_kafka_TopicDescription_error(topic))) {
                    Code::NoError => {}
                    code => return Err(code),
                }
                let (mut partitions, mut replicas, mut count) = (0, 0, 0);
                let all = sys::rd_kafka_TopicDescription_partitions(topic, &mut partitions);
                if let Some(&[first, ..]) = slice(all, partitions) {
                    sys::rd_kafka_TopicPartitionInfo_replicas(first, &mut replicas);
                }
                let rights = sys::rd_kafka_TopicDescription_authorized_operations(topic, &mut count);
                let named = |&right| CStr::from_ptr(sys::rd_kafka_AclOperation_name(right)).to_string_lossy().into();
                let rights = slice(rights, count).unwrap_or_default().iter().map(named).collect();
                let id = sys::rd_kafka_TopicDescription_topic_id(topic);
                let (high, low) =
                    (sys::rd_kafka_Uuid_most_significant_bits(id), sys::rd_kafka_Uuid_least_significant_bits(id));
                Ok(Description { id: format!("{high:016x}{low:016x}"), partitions, replicas, rights })
            };
            Ok(names.iter().map(one).collect())
        } else {
            Err(code)
        };
        sys::rd_kafka_event_destroy(event);
        sys::rd_kafka_AdminOptions_destroy(options);
        sys::rd_kafka_TopicCollection_destroy(topics);
        sys::rd_kafka_queue_destroy(queue);
        described
    }
}

type Partitioner =
    unsafe extern "C" fn(*const sys::rd_kafka_topic_t, *const c_void, usize, i32, *mut c_void, *mut c_void) -> i32;

#[inline]
fn place(partitioner: Partitioner, key: &[u8], partitions: usize) -> usize {
    let count = partitions.clamp(1, i32::MAX as usize) as i32;
    // SAFETY: both partitioners below read only the key and the count, which is not zero.
    unsafe {
        partitioner(ptr::null(), key.as_ptr().cast(), key.len(), count, ptr::null_mut(), ptr::null_mut()) as usize
    }
}

/// The partition that Java's default partitioner gives a key.
#[inline]
pub fn java_partition(key: &[u8], partitions: usize) -> usize {
    place(sys::rd_kafka_msg_partitioner_murmur2, key, partitions)
}

/// The partition that librdkafka's default partitioner gives a key.
pub fn crc32_partition(key: &[u8], partitions: usize) -> usize {
    place(sys::rd_kafka_msg_partitioner_consistent, key, partitions)
}

/// Ends the process without C's exit handlers: OpenSSL's frees what librdkafka's threads may still be using.
pub fn exit_at_once(code: u8) -> ! {
    unsafe extern "C" {
        safe fn _exit(status: std::ffi::c_int) -> !;
    }
    _exit(code.into())
}
