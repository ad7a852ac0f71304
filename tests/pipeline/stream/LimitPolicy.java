import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.AlterConfigPolicy;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Plays a managed broker for the topics whose name starts with "cap" and a number of MiB. */
public class LimitPolicy implements CreateTopicPolicy, AlterConfigPolicy {
    public void validate(CreateTopicPolicy.RequestMetadata request) {
        check(request.topic(), request.configs());
    }

    public void validate(AlterConfigPolicy.RequestMetadata request) {
        check(request.resource().name(), request.configs());
    }

    private static void check(String topic, Map<String, String> configs) {
        Matcher cap = Pattern.compile("cap(\\d+)").matcher(topic);
        long asked = Long.parseLong(configs.getOrDefault("max.message.bytes", "0"));
        if (cap.lookingAt() && asked > Long.parseLong(cap.group(1)) << 20) {
            throw new PolicyViolationException("max.message.bytes is too high");
        }
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
